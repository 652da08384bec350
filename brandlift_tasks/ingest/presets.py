"""Settings for vendors' exports. A preset is nothing but `ParseSettings` keys.

A column that a preset names and a file lacks is passed over, since exports differ by account.
"""

from typing import Any

_BEESWAX: dict[str, Any] = {
    "table": "events",
    # Beeswax writes US Eastern time in every column whose name does not end in _utc.
    "timezone": "America/New_York",
}
_BEESWAX_AUCTION = {"time": ["bid_time_utc", "bid_time"], "event_id": "auction_adgroup_id"}

PRESETS: dict[str, dict[str, Any]] = {
    "campaign_manager": {
        "table": "events",
        "timezone": "UTC",
        "columns": {"time": "Event Time", "event": "Event Type", "value": "Total Revenue"},
        "values": {"event": {"VIEW": "impression"}},
        "rules": [
            {
                "when": {
                    "event": "impression",
                    "Active View: Measurable Impressions": "1",
                    "Active View: Viewable Impressions": "0",
                },
                "then": {"event": "near_impression"},
            },
            # The type of a conversion may be blank.
            {"when": {"event": "", "Activity ID": "*"}, "then": {"event": "conversion"}},
        ],
        "reissues": r"(?P<part>dcm_.+_\d{8}(?:\d\d)?)_(?P<generation>\d{8}_\d{6})_\d+\.",
    },
    "beeswax_wins": {
        **_BEESWAX,
        "columns": _BEESWAX_AUCTION,
        "constants": {"event": "impression"},
    },
    "beeswax_losses": {
        **_BEESWAX,
        "columns": {
            **_BEESWAX_AUCTION,
            "score": "bid_price_micros_usd",
            "winning_score": "minimum_bid_to_win",
        },
        "constants": {"event": "near_impression"},
        "values": {"winning_score": {"AUDIT": ""}},
        "outbid_only": True,
    },
    "beeswax_conversions": {
        **_BEESWAX,
        "columns": {"time": ["rx_timestamp_utc", "rx_timestamp"], "event_id": "conversion_id"},
        "constants": {"event": "conversion"},
    },
    "openrtb_losses": {
        "table": "events",
        "columns": {
            "time": ["time", "timestamp"],
            "event": ["loss_code", "loss_reason", "loss_reason_code", "auction_loss"],
            "score": ["score", "bid_price", "bid"],
            "winning_score": [
                "winning_score",
                "minimum_bid_to_win",
                "min_bid_to_win",
                "min_to_win",
                "auction_min_to_win",
            ],
        },
        "values": {"event": {"102": "near_impression"}, "winning_score": {"AUDIT": ""}},
        "only": {"event": "near_impression"},
    },
    "qualtrics": {
        "table": "responses",
        "keep": "mapped",
        "columns": {
            "time": ["EndDate", "RecordedDate"],
            "user_id": ["user_id", "ExternalReference", "ExternalDataReference"],
            "event_id": "ResponseId",
            "survey_seconds": "Duration (in seconds)",
        },
        "values": {"answer": {"-99": ""}},  # Seen, but not answered.
        "answer_separator": ",",
        "separator_in_labels": True,
    },
    "surveymonkey": {
        "table": "responses",
        "keep": "mapped",
        "columns": {
            "time": ["End Date", "date_modified"],
            "user_id": ["user_id", "Custom Data 1", "Custom Data"],
            "event_id": "Respondent ID",
        },
    },
}
