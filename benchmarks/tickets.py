"""Made-up support tickets on known topics, wrapped in greetings, signatures and quoted replies."""

import numpy as np
from scipy import sparse

FILLER = """the a my our is was not it to and when after again since we i you have has please can
could still today help problem issue working work tried need get this that with on in for"""
OPENINGS = (
    "Hi team,",
    "Hello,",
    "Dear support team,\nI am writing to report the following problem with our account.",
    "This request was sent through the web form.\nPriority: normal\nDescription of the problem:",
)
FOOTERS = (
    "Sent from my phone, please excuse any typing errors",
    "This message is confidential and meant only for its addressee. If it reached you by mistake, "
    "tell the sender and delete every copy.",
    "Think of the environment before you print this message.",
    "",
)
REPLIES = (
    "Thank you for getting in touch. An agent will look at your request within two working days.",
    "We are sorry to hear that. Could you send us a screenshot and the steps that you took?",
    "Your ticket has been passed to our second line, who will be in contact shortly.",
)
TITLES = ("Office manager", "Head of purchasing", "Senior accountant", "Systems administrator")


def made_up_words(count, rng):
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    picks = rng.choice(len(syllables) ** 3, count, replace=False)
    parts = zip(*np.unravel_index(picks, (len(syllables),) * 3), strict=True)
    return np.array(["".join(syllables[index] for index in word) for word in parts])


def tickets(n_tickets, n_topics, seed=0):
    """The texts and their topics. Topics differ in size and share words; a ticket has about 8."""
    rng = np.random.default_rng(seed)
    words = made_up_words(8 * n_topics + 1200, rng)
    names, general, special = words[:300], words[300:800], words[800:]
    pools = np.array([rng.choice(special, 20, replace=False) for _ in range(n_topics)])
    filler = np.concatenate([FILLER.split(), general])
    people = [
        f"{rng.choice(['Best regards', 'Thanks', 'Kind regards'])},\n"
        f"{' '.join(rng.choice(names, 2)).title()}\n{rng.choice(TITLES)}, "
        f"{rng.choice(names).title()} Ltd\n"
        f"Phone {rng.integers(100, 999)} {rng.integers(1000, 9999)}"
        for _ in range(40)
    ]
    topics = rng.choice(n_topics, n_tickets, p=_falling(n_topics, 0.5))
    on_topic = pools[topics[:, None], rng.choice(20, (n_tickets, 16), p=_falling(20, 0.7))]
    chatter = filler[rng.choice(len(filler), (n_tickets, 24), p=_falling(len(filler), 1.0))]
    texts = []
    for own, other in zip(on_topic.tolist(), chatter.tolist(), strict=True):
        body = own[: rng.integers(4, 13)] + other[: rng.integers(6, 20)]
        rng.shuffle(body)
        opening, person, footer, reply, day = rng.integers([4, 40, 4, 8, 28])
        parts = [OPENINGS[opening], " ".join(body) + ".", people[person], FOOTERS[footer]]
        if reply < len(REPLIES):
            parts.append(f"On {day + 1} March, Support wrote:\n> {REPLIES[reply]}")
        texts.append("\n\n".join(parts))
    return texts, topics


def _falling(count, power):
    chances = np.arange(1, count + 1) ** -power
    return chances / chances.sum()


def faint_topics(n_rows, n_topics, share, seed=0):
    """Counts of about 30 words a row, of which only `share` come from its topic; and the topics."""
    rng = np.random.default_rng(seed)
    n_words, topics = 3000, rng.choice(n_topics, n_rows, p=_falling(n_topics, 0.5))
    pools = rng.integers(n_words, size=(n_topics, 60))
    rows = np.repeat(np.arange(n_rows), 10 + rng.poisson(20, n_rows))
    own = pools[topics[rows], rng.choice(60, len(rows), p=_falling(60, 0.5))]
    common = rng.choice(n_words, len(rows), p=_falling(n_words, 0.8))
    words = np.where(rng.random(len(rows)) < share, own, common)
    return sparse.csr_array((np.ones(len(rows)), (rows, words)), (n_rows, n_words)), topics
