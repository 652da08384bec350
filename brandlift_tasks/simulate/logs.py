"""One lift study's four logs, as an ad system and a survey tool would write them."""

import zlib
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy.special import expit

HOUR, DAY = 3_600, 86_400
AGES = np.array(["18-24", "25-34", "35-44", "45-54", "55+"])
DEVICES = np.array(["mobile", "desktop", "tv"])
BRAND, RIVALS = "Acme", np.array(["Borealis", "Cobalt", "None of these"])
# Each question's baseline on the logit scale, and its share of the ad's effect.
QUESTIONS = {"ad_recall": (-1.2, 1.0), "awareness": (-0.1, 0.5)}

Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Campaign:
    """`effect` is the ad's mean effect on recall, on the logit scale."""

    name: str
    users: int = 20_000
    effect: float = 0.3
    start: date = date(2026, 3, 1)
    days: int = 14
    seed: int = 0
    treatment_share: float = 0.7
    unserved_share: float = 0.08
    surveyable_share: float = 1.0
    dirt: float = 0.01

    @property
    def end(self) -> date:
        return self.start + timedelta(days=self.days - 1)

    @property
    def id(self) -> str:
        return f"c-{self.name}"


@dataclass(frozen=True)
class SimulatedStudy:
    """`truth` is each question's lift on the really exposed, by population, at the study's end."""

    campaign: Campaign
    tables: Tables
    truth: dict[str, dict[str, float]]


def simulate_logs(campaign: Campaign) -> SimulatedStudy:
    """Active users are solicited more, and the young, whom the ad moves most, respond least."""
    rng = np.random.default_rng([campaign.seed, zlib.crc32(campaign.name.encode())])
    people = _people(campaign, rng)
    impressions = _impressions(campaign, people, rng)
    in_audience = ~(people["short_lived"] | people["both_arms"]) & people["servable"]
    solicitations, responses, truth = [], [], {}
    for question, (baseline, strength) in QUESTIONS.items():
        unexposed = baseline + 0.15 * (people["age"] - 2) + 0.3 * people["activity"]
        exposed = unexposed + campaign.effect * strength * (1.8 - 0.4 * people["age"])
        lift = expit(exposed) - expit(unexposed)
        chance = expit(np.where(people["treated"] & people["servable"], exposed, unexposed))
        asked, answered, solicited, responded = _survey(campaign, people, chance, rng)
        solicitations.append(asked.assign(question_id=question))
        responses.append(answered.assign(question_id=question))
        populations = {"respondents": responded, "solicited": solicited, "all": in_audience}
        truth[question] = {
            name: float(lift[members & in_audience].mean()) for name, members in populations.items()
        }
    tables = {
        "impressions": impressions,
        "solicitations": pd.concat(solicitations, ignore_index=True),
        "responses": pd.concat(responses, ignore_index=True),
    }
    origin = np.datetime64(campaign.start, "s")
    for name, table in tables.items():
        table = _with_delivery_faults(table, campaign.dirt, rng)
        tables[name] = table.assign(time=origin + table["time"].to_numpy(), campaign_id=campaign.id)
    tables["users"] = pd.DataFrame(
        {
            "user_id": people["user_id"],
            "first_seen": origin + (people["first"] - people["cookie_age"]).to_numpy(),
            "age": pd.Categorical.from_codes(people["age"], AGES),
            "gender": pd.Categorical.from_codes(people["gender"], ["female", "male"]),
            "other_ads": people["other_ads"],
        }
    )
    return SimulatedStudy(campaign, tables, truth)


def _people(campaign: Campaign, rng: np.random.Generator) -> pd.DataFrame:
    size = campaign.users
    cookies = rng.integers(10**17, 2**63 - 1, size)
    other_ads = rng.poisson(np.exp(rng.normal(1.5, 0.7, size)))
    short_lived = rng.random(size) < 3 * campaign.dirt
    return pd.DataFrame(
        {
            "user_id": cookies,
            "treated": pd.util.hash_array(cookies) % 1000 < 1000 * campaign.treatment_share,
            "servable": rng.random(size) >= campaign.unserved_share,
            "age": rng.integers(0, len(AGES), size),
            "gender": rng.integers(0, 2, size),
            "device": rng.choice(len(DEVICES), size, p=[0.6, 0.3, 0.1]),
            "other_ads": other_ads,
            "activity": np.log1p(other_ads) - 1.7,
            "first": rng.integers(0, campaign.days * DAY, size),
            "short_lived": short_lived,
            "cookie_age": np.where(
                short_lived, rng.integers(0, DAY, size), rng.integers(DAY, 400 * DAY, size)
            ),
            "both_arms": rng.random(size) < campaign.dirt / 10,
        }
    )


def _impressions(
    campaign: Campaign, people: pd.DataFrame, rng: np.random.Generator
) -> pd.DataFrame:
    repeats = rng.poisson(0.9 * np.exp(0.4 * people["activity"]))
    later = people.loc[people.index.repeat(repeats)]
    later = later.assign(
        first=later["first"] + 1 + rng.exponential(DAY / 2, len(later)).astype(int)
    )
    switched = people[people["both_arms"]]
    switched = switched.assign(treated=~switched["treated"])
    rows = pd.concat(
        [people, later[later["first"] < campaign.days * DAY], switched], ignore_index=True
    )
    return pd.DataFrame(
        {
            "time": rows["first"],
            "user_id": rows["user_id"],
            "arm": pd.Categorical.from_codes(rows["treated"].astype(int), ["control", "treatment"]),
            "served": rows["treated"] & rows["servable"],
            "device": pd.Categorical.from_codes(rows["device"], DEVICES),
        }
    )


def _survey(
    campaign: Campaign, people: pd.DataFrame, chance: np.ndarray, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray, np.ndarray]:
    """One question's solicitations and answers, and who is validly solicited and responding."""
    size = len(people)

    def some(share: float | pd.Series) -> np.ndarray:
        return rng.random(size) < np.asarray(share)

    reachable = expit(-0.9 + 0.7 * people["activity"] - 0.6 * (people["device"] == 2))
    asked = some(campaign.surveyable_share * reachable)
    delay = HOUR + np.minimum(rng.exponential(DAY, size), 6 * DAY).astype(int)
    mistimed = some(3 * campaign.dirt)
    delay[mistimed] = rng.choice([-HOUR, HOUR // 4, 13 * DAY], mistimed.sum())
    answered = asked & some(expit(-0.8 + 0.45 * (people["age"] - 2)))
    seconds = rng.integers(3, 26, size)
    careless, repeated, blank = some(6 * campaign.dirt), some(campaign.dirt), some(campaign.dirt)
    seconds[careless] = rng.choice([1, 90], careless.sum())
    answer = np.where(
        some(np.where(careless, 0.25, chance)), BRAND, rng.choice(RIVALS, size)
    ).astype(object)
    answer[blank] = None

    asked_at = pd.DataFrame({"time": people["first"] + delay, "user_id": people["user_id"]})
    answers = asked_at.assign(time=asked_at["time"] + seconds, answer=answer)
    again = answers[answered & repeated]
    strangers = answers[answered & some(campaign.dirt)]
    responses = pd.concat(
        [
            answers[answered],
            again.assign(time=again["time"] + 4),
            strangers.assign(user_id=strangers["user_id"] // 1000),
        ]
    )
    valid = asked & ~mistimed
    return asked_at[asked], responses, valid, valid & answered & ~(careless | repeated | blank)


def _with_delivery_faults(
    table: pd.DataFrame, share: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Some rows arrive twice, and some from users with no cookie."""
    twice, anonymous = (table[rng.random(len(table)) < share] for _ in range(2))
    return pd.concat([table, twice, anonymous.assign(user_id=0)], ignore_index=True)
