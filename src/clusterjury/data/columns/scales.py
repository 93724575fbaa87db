"""Recognise answers that have an order: numbered ones, ranges and the common wordings."""

import re
from collections.abc import Sequence

from clusterjury.data.cells import fold


def _two_sided(low: str, high: str) -> str:
    """A scale from "very `low`" through a neutral answer to "very `high`"."""
    grades = ["completely|totally|extremely", "strongly|very|highly", "mostly|quite", ""]
    grades += ["moderately|fairly|rather", "somewhat|tend to", "slightly|a little|mildly"]

    def side(word: str) -> list[str]:
        return [f"(?:{grade}) {word}|{word} (?:{grade})" if grade else word for grade in grades]

    middle = "neutral|undecided|neither|neither .+ n?or .+"
    return " < ".join([*side(low), middle, *reversed(side(high))])


_POLES = (
    ("disagree", "agree"),
    ("(?:dis|un)satisfied", "satisfied"),
    ("unlikely", "likely"),
    ("unimportant", "important"),
    ("unhappy", "happy"),
    ("oppose", "(?:support|favou?r)"),
    ("disapprove", "approve"),
    ("negative", "positive"),
    ("(?:difficult|hard)", "easy"),
    ("uncomfortable", "comfortable"),
    ("(?:false|untrue)", "true"),
    ("inaccurate", "accurate"),
)
_WORDINGS = (
    *(_two_sided(*poles) for poles in _POLES),
    "never < almost never|very rarely|hardly ever < rarely|seldom < occasionally < sometimes"
    " < about half the time < often|frequently < very often|very frequently"
    " < usually|most of the time < almost always < always|all of the time",
    "never < yearly|annually < quarterly < monthly < weekly < daily",
    "terrible|very poor|very bad < poor|bad < below average < fair < average|ok|okay|neutral"
    " < above average < good < very good < excellent < outstanding",
    "none < very low|vlow < low < med|medium|moderate|normal|middle < high < very high|vhigh",
    "none|absent|normal < slight|minimal < mild < moderate < severe < very severe|profound",
    "xs|very small < s|small < m|med|medium < l|large|big < xl|very large < xxl",
    "much worse < worse < (?:somewhat|slightly) worse < (?:about )?(?:the )?same|no change"
    " < (?:somewhat|slightly) better < better < much better",
    r"definitely not < probably not < maybe|possibly|might or might not < probably(?: yes)?"
    " < definitely(?: yes)?",
    r"not at all(?: \w+)?|not \w+ at all|not important < not (?:very|too|so) \w+"
    r" < (?:a little|slightly)(?: \w+)? < somewhat(?: \w+)? < (?:moderately|fairly)(?: \w+)?"
    r" < quite(?: a bit| \w+)?|important < a lot|very(?: \w+)? < a great deal|extremely(?: \w+)?",
)
_WORDS = {wording: set(re.findall("[a-z]+", wording)) for wording in _WORDINGS}
_OFF_SCALE = re.compile(r"don'?t know|do not know|refus|no answer|applicable|prefer not|\bother\b")
_NUMBERED = re.compile(r"[(\[]?(-?\d+)(?:$|[\s.):=\]-]+[^\d\s.):=\]-])")
_AMOUNT = r"[$€£]?(\d[\d,]*(?:\.\d+)?)(k?)"
_RANGES = (
    (re.compile(rf"(?:<=?|under|below|less than|up to) ?{_AMOUNT}(?: ?[a-z%]+)?"), -1),
    (re.compile(rf"{_AMOUNT} ?(?:-|\u2013|to) ?{_AMOUNT}(?: ?[a-z%]+)?"), 0),
    (re.compile(rf"(?:>=?|over|above|more than) ?{_AMOUNT}(?: ?[a-z%]+)?"), 1),
    (re.compile(rf"{_AMOUNT} ?(?:\+|(?:or|and) (?:more|over|older|above))(?: ?[a-z%]+)?"), 1),
    (re.compile(_AMOUNT), 0),
)
_CALENDAR = ("mon tue wed thu fri sat sun", "jan feb mar apr may jun jul aug sep oct nov dec")
_CALENDAR_PLACES = {name: at for names in _CALENDAR for at, name in enumerate(names.split())}


def calendar_place(level: str) -> int | None:
    """Of an English weekday or month, from 0."""
    return _CALENDAR_PLACES.get(fold(level)[:3])


def in_order(levels: Sequence[str]) -> tuple[str, ...] | None:
    """The levels from low to high, or None if their wording shows no order."""
    answers = [fold(level) for level in levels]
    if any(_OFF_SCALE.search(answer) for answer in answers):
        return None
    for rank in (_range_start, _number):
        if ordered := _sorted(levels, [rank(answer) for answer in answers]):
            return ordered
    words = {word for answer in answers for word in answer.split()}
    for wording, own in _WORDS.items():
        if words.isdisjoint(own):  # Compiling them all is slow.
            continue
        ranks = re.compile("|".join(f"({grade})" for grade in wording.split(" < ")))
        found = [ranks.fullmatch(answer) for answer in answers]
        if ordered := _sorted(levels, [match and match.lastindex for match in found]):
            return ordered
    return None


def _sorted(levels: Sequence[str], ranks: list) -> tuple[str, ...] | None:
    if None in ranks or len(set(ranks)) < len(ranks):
        return None
    return tuple(level for _, level in sorted(zip(ranks, levels, strict=True)))


def _number(answer: str) -> int | None:
    match = _NUMBERED.match(answer[:40])
    return int(match[1]) if match else None


def _range_start(answer: str) -> tuple[float, int] | None:
    for pattern, side in _RANGES:
        if match := pattern.fullmatch(answer):
            thousands = "k" in match.groups()
            return float(match[1].replace(",", "")) * (1000 if thousands else 1), side
    return None
