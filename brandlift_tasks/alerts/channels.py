"""Deliver an alert to a Slack-compatible webhook and by e-mail."""

import html
import logging
import os
import re
import smtplib
import ssl
import time
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from brandlift_tasks.alerts.messages import Alert
from brandlift_tasks.config.alerts import Alerts

log = logging.getLogger(__name__)

WEBHOOK_VARIABLE = "BRANDLIFT_WEBHOOK_URL"
SMTP_PASSWORD_VARIABLE = "BRANDLIFT_SMTP_PASSWORD"
# Airflow ends a task's callbacks after 20 seconds, and both channels must get their turn.
TIMEOUT_SECONDS = 5


class RefusedError(Exception):
    """The webhook answered, and not with success. The message is safe to log."""


def deliver(alert: Alert, settings: Alerts) -> dict[str, bool]:
    """Whether each channel that is set up took the alert. One's failure does not stop the other."""
    log.warning("%s\n%s", alert.subject, alert.body)
    channels = {}
    if url := os.environ.get(WEBHOOK_VARIABLE, "").strip():
        channels["webhook"] = lambda: _post(alert, url)
    if settings.email_to:
        channels["email"] = lambda: _mail(alert, settings)
    if not channels:
        log.warning("Nobody was told. Set %s, or `email_to` under [alerts].", WEBHOOK_VARIABLE)
    delivered = dict.fromkeys(channels, False)
    for name, send in channels.items():
        try:
            send()
            delivered[name] = True
        except (OSError, ValueError, RefusedError) as error:
            # A library's own message may quote the URL or the password.
            cause = str(error) if isinstance(error, RefusedError) else type(error).__name__
            log.error("The alert was not delivered by %s: %s.", name, cause)
    return delivered


def _post(alert: Alert, url: str) -> None:
    import requests

    text = html.escape(f"{alert.subject}\n{alert.body}", quote=False)
    # Slack's look-alikes ring everyone for a bare @channel; a zero-width space stops that.
    text = re.sub(r"(?i)@(?=channel|here|everyone|all)", "@\u200b", text)
    plain = dict.fromkeys(("mrkdwn", "unfurl_links", "unfurl_media"), False)
    message: dict[str, str | bool] = {"text": text, **plain}
    for pause in (0, 1):
        time.sleep(pause)
        reply = requests.post(url, json=message, timeout=TIMEOUT_SECONDS, allow_redirects=False)
        if reply.status_code < 300:
            return
        if reply.status_code != 429 and reply.status_code < 500:
            break
    raise RefusedError(f"HTTP status {reply.status_code}")


def _mail(alert: Alert, settings: Alerts) -> None:
    message = EmailMessage()
    message["Subject"] = alert.subject
    message["From"] = settings.email_from
    message["To"] = ", ".join(settings.email_to)
    message["Date"] = formatdate()
    message["Message-ID"] = make_msgid(domain=str(settings.email_from).partition("@")[2])
    message.set_content(alert.body, cte="quoted-printable")
    host, port, tls = str(settings.smtp_host), settings.smtp_port, ssl.create_default_context()
    with (
        smtplib.SMTP_SSL(host, port, timeout=TIMEOUT_SECONDS, context=tls)
        if settings.smtp_security == "tls"
        else smtplib.SMTP(host, port, timeout=TIMEOUT_SECONDS)
    ) as server:
        if settings.smtp_security == "starttls":
            server.starttls(context=tls)
        if settings.smtp_user:
            server.login(settings.smtp_user, os.environ.get(SMTP_PASSWORD_VARIABLE, ""))
        server.send_message(message)
