"""Say a profile in the user's own column names and units, and name clusters by it."""

import math
from collections import Counter
from datetime import datetime, timedelta

import numpy as np

from clusterjury.records.clustering import View
from clusterjury.records.profiles import Feature, Profile
from clusterjury.records.topics import Topic
from clusterjury.report.text import plain
from clusterjury.report.wording import percent

_CURRENCIES = "$€£¥₹₩"
_LONG_NAME = 60
_COMMON_WORD = 0.2


def figure(feature: Feature, value: float) -> str:
    """With as many digits as the column's spread makes telling."""
    if not math.isfinite(value):
        return "-"
    if feature.level is not None:
        return percent(round(value, 9))
    if feature.is_date and -719_000 < value < 2_932_000:
        moment = datetime(1970, 1, 1) + timedelta(days=value)
        return moment.isoformat(" ", "minutes")[: 10 if feature.spread > 3 else None]
    decimals = 1 - math.floor(math.log10(feature.spread or abs(value) or 1))
    text = f"{value:z,.{max(decimals, 0)}f}" if -12 < decimals < 7 else f"{value:.3g}"
    if 1000 < feature.overall < 2200 and feature.spread < 100:  # Years, most likely.
        text = text.replace(",", "")
    unit = feature.unit
    return unit + text if unit in _CURRENCIES else text + (unit if unit == "%" else f" {unit}")


def phrase(features: list[Feature], effect: float) -> str:
    """Such as "high income", "plan: free" or "q1 & q4: agree"."""
    feature, column = features[0], " & ".join(plain(each.column, 40) for each in features)
    if feature.level is not None:
        return f"{column}: {'' if effect > 0 else 'not '}{plain(feature.level, 40)}"
    words = ("early", "late") if feature.is_date else ("low", "high")
    return f"{words[bool(effect > 0)]} {column}"


def _phrases(profile: Profile, cluster: int) -> list[str]:
    if np.isnan(profile.values[cluster]).all():
        return []
    traits = profile.traits(cluster)
    said = [(profile.features[i], profile.effects[cluster, i]) for i in traits]
    # In a battery of questions, one answer is often given to several.
    answers: dict[object, list[tuple[Feature, float]]] = {}
    for feature, effect in said:
        answer = (feature.level, effect > 0) if feature.level is not None else feature
        answers.setdefault(answer, []).append((feature, effect))
    found = [phrase([feature for feature, _ in same[:3]], same[0][1]) for same in answers.values()]
    return found or ["near the average"]


def word_order(topic: Topic) -> list[int]:
    """Words that are common everywhere, such as "the", say least about a topic and come last."""
    return sorted(range(len(topic.words)), key=lambda i: topic.elsewhere[i] > _COMMON_WORD)


def _key_words(topic: Topic) -> list[str]:
    """Without "awards" beside "award"."""
    words: list[str] = []
    for word in (plain(topic.words[i], 30) for i in word_order(topic)):
        stems = (word.startswith(x) or x.startswith(word) for x in words if (x + word).isalpha())
        if not any(stems):
            words.append(word)
    return words


def automatic_names(view: View, suggested: list[str] | None = None) -> tuple[str, ...]:
    """Each cluster's strongest traits: as few as tell it from every other cluster."""
    k = view.level.k
    if k == 1:
        return ("all rows",)
    if suggested:
        traits, lengths = [[name] for name in suggested], [1] * k
    elif view.topics:
        traits, lengths = [_key_words(topic) for topic in view.topics], [3] * k
    else:
        traits = [_phrases(view.profile, i) if view.profile else [] for i in range(k)]
        lengths = [2 if len(", ".join(each[:2])) <= _LONG_NAME else 1 for each in traits]
    for _ in range(3):
        keys = [frozenset(each[:length]) for each, length in zip(traits, lengths, strict=True)]
        seen = Counter(keys)
        lengths = [length + (seen[key] > 1) for length, key in zip(lengths, keys, strict=True)]
    names = [", ".join(traits[i][: lengths[i]]) or f"cluster {i}" for i in range(k)]
    repeats = Counter(names)
    return tuple(name if repeats[name] == 1 else f"{name} ({i})" for i, name in enumerate(names))
