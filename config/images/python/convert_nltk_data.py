"""Writes the pickled models in the current folder as the text files that NLTK reads since 3.9."""

import json
import pickle
from collections.abc import Iterable
from pathlib import Path
from typing import Any


class Attributes:
    """Takes the place of NLTK's classes, which the image lacks."""

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return Attributes if module.startswith("nltk.") else super().find_class(module, name)


def load(path: Path) -> Any:
    with path.open("rb") as file:
        return Unpickler(file).load()


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines), encoding="utf-8")


def write_table(path: Path, rows: Iterable[Iterable[object]]) -> None:
    write_lines(path, ("\t".join(map(str, row)) for row in rows))


def convert_sentence_tokenizer(source: Path) -> None:
    model = load(source)._params
    folder = Path("tokenizers/punkt_tab", source.stem)
    write_lines(folder / "abbrev_types.txt", sorted(model.abbrev_types))
    write_lines(folder / "sent_starters.txt", sorted(model.sent_starters))
    write_table(folder / "collocations.tab", sorted(model.collocations))
    write_table(folder / "ortho_context.tab", model.ortho_context.items())


def convert_tagger(source: Path) -> None:
    weights, tags, classes = load(source)
    name = f"{source.stem}_eng"
    for part, value in ("weights", weights), ("tagdict", tags), ("classes", sorted(classes)):
        write_lines(Path("taggers", name, f"{name}.{part}.json"), [json.dumps(value)])


def convert_entity_chunker(source: Path) -> None:
    model = load(source)._tagger._classifier
    folder = Path("chunkers/maxent_ne_chunker_tab", source.stem)
    features = (
        (name, f"repr-{value}" if value is None or isinstance(value, bool) else value, label, index)
        for (name, value, label), index in model._encoding._mapping.items()
    )
    write_table(folder / "mapping.tab", features)
    write_table(folder / "alwayson.tab", model._encoding._alwayson.items())
    write_lines(folder / "labels.txt", model._encoding._labels)
    write_lines(folder / "weights.txt", map(repr, model._weights.tolist()))


if __name__ == "__main__":
    for language in Path("tokenizers/punkt/PY3").glob("*.pickle"):
        convert_sentence_tokenizer(language)
    convert_tagger(Path("taggers/averaged_perceptron_tagger/averaged_perceptron_tagger.pickle"))
    for chunker in Path("chunkers/maxent_ne_chunker/PY3").glob("*.pickle"):
        convert_entity_chunker(chunker)
