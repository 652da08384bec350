"""The `[alerts]` table of brandlift.toml. Its secrets come from the environment instead."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from brandlift_tasks.config.reading import Duration, Model


def _address(text: str) -> str:
    if text.count("@") != 1 or any(character.isspace() or character in ",;" for character in text):
        raise ValueError(f"{text!r} is not one e-mail address. Write it as oncall@example.com")
    return text


Address = Annotated[str, AfterValidator(_address)]


class Alerts(Model):
    email_to: tuple[Address, ...] = ()
    email_from: Address | None = None
    smtp_host: str | None = None
    smtp_port: int = Field(587, ge=1, le=65535)
    smtp_security: Literal["starttls", "tls", "none"] = "starttls"
    smtp_user: str | None = None
    late_after: Duration = "10h"
    stale_after: Duration = "2d"
    backfill_quiet: Duration = "30m"
    runbook_url: str | None = None

    @model_validator(mode="after")
    def _mail_can_be_sent(self) -> Self:
        if self.email_to and not (self.smtp_host and self.email_from):
            raise ValueError("`email_to` needs `smtp_host` and `email_from`. Add them")
        if self.smtp_user and self.smtp_security == "none":
            raise ValueError(
                'a login would send its password in the clear. Set smtp_security = "starttls" or '
                '"tls"'
            )
        return self
