"""The example app: find the best help article for a question, and answer with its best sentence."""

import re
from dataclasses import dataclass
from importlib.resources import files

import pandas as pd
import yaml

_ARTICLES: dict[str, dict[str, str]] = yaml.safe_load(files(__package__).joinpath("help_centre.yml").read_bytes())


def _count_shared_stems(question: str, text: str) -> int:
    """How many word stems two texts share."""
    asked, offered = (set(re.findall(r"\b(\w{4})", part.lower())) for part in (question, text))
    return len(asked & offered)


@dataclass(frozen=True)
class HelpDesk:
    """One version of the app. The demo's candidate searches titles only, which makes its answers worse."""

    titles_only: bool

    def retrieve(self, question: str) -> list[str]:
        """The sentences of the article that fits best."""

        def get_searched_text(title: str) -> str:
            return title if self.titles_only else " ".join([title, *_ARTICLES[title].values()])

        best = max(_ARTICLES, key=lambda title: _count_shared_stems(question, get_searched_text(title)))
        return list(_ARTICLES[best].values())

    def answer_all(self) -> pd.DataFrame:
        """Answer every question of the golden set."""
        rows = []
        for topic, entries in _ARTICLES.items():
            for question, expected in entries.items():
                contexts = self.retrieve(question)
                _, answer = max((_count_shared_stems(question, sentence), sentence) for sentence in contexts)
                rows.append((question, answer, contexts, expected, topic))
        return pd.DataFrame(rows, columns=["QUESTION", "ANSWER", "CONTEXTS", "EXPECTED", "TOPIC"])
