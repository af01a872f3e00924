"""The flags of each `mathsim` command."""

import argparse
from dataclasses import fields
from typing import Any, NoReturn

from mathsim_utils.core.settings import DEFAULT_MODEL, DTYPES, Settings

# Arguments of `add_argument` that do not follow from a field's declaration.
_EXTRA_OPTIONS: dict[str, dict[str, Any]] = {
    "dtype": {"choices": DTYPES},
    "group_by": {"action": "extend", "nargs": "+"},
}


class _StoreOnce(argparse.Action):
    """An action that rejects a repeated flag, where argparse's default silently keeps the last."""

    _filled_namespace: argparse.Namespace | None = None

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, value: Any, flag: Any = None
    ) -> None:
        """Store `value`, unless this flag has already set one in `namespace`."""
        if self._filled_namespace is namespace:
            parser.error(f"{flag} takes one value, and is given twice")
        self._filled_namespace = namespace
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    """A parser whose flags take one value by default, and whose errors take one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        """Print `message` without the usage, and exit with status 2."""
        self.exit(2, f"mathsim: {message} (see {self.prog} --help)\n")


def _add_parameters(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add a flag for each field of `Settings` in `names`."""
    for parameter in (parameter for parameter in fields(Settings) if parameter.name in names):
        default, metadata = parameter.default, parameter.metadata
        flag = f"--{parameter.name.replace('_', '-')}"
        if default is False:
            parser.add_argument(flag, action="store_true", help=metadata["help"])
            continue
        options: dict[str, Any] = {"default": default, "metavar": metadata["metavar"]}
        if metadata["minimum"] is not None:
            options["type"] = int
        elif parameter.type == float | None:
            options["type"] = float
        default_note = "" if default is None else f" (default: {default})"
        options |= _EXTRA_OPTIONS.get(parameter.name, {})
        parser.add_argument(flag, help=metadata["help"] + default_note, **options)


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        action="append",
        help="a model's name on huggingface.co, as NAME or NAME@REVISION, its directory, or its name "
        f"on the server or in the log; repeat the flag for several (default: {DEFAULT_MODEL})",
    )
    add("--preset", metavar="NAME", help="a named list of models; 'paper' is the paper's three")
    add(
        "--phases",
        metavar="NAMES",
        help="run only these phases, named after their notebooks, as in solving,retrieval",
    )
    add("--no-book", action="store_true", help="do not build the book")
    add("--json", action="store_true", help="print each run's summary.json in place of the table")
    _add_parameters(parser, *(field.name for field in fields(Settings) if field.name != "model"))
    parser.epilog = (
        "With --device cuda:0,cuda:1 or cuda:all, each device runs one model at a time. "
        "A server's key is read from MATHSIM_API_KEY or MATHSIM_EMBEDDINGS_API_KEY. "
        "OPENAI_API_KEY is sent to OpenAI alone."
    )


def _add_compare_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs="+",
        metavar="DIRECTORY",
        help="a run's directory, or a directory of runs; paired differences are from the first run",
    )
    add(
        "--out",
        required=True,
        metavar="DIR",
        help="receives table.csv, table.md, table.tex and figure.pdf",
    )


def _add_dataset_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", help="a dataset's name, a table, or a directory or archive of .pl files")
    _add_parameters(parser, "columns", "reply_columns", "seed", "test_size")
    add("--export", metavar="FILE.jsonl", help="write the problems as JSON Lines")
    add("--export-beir", metavar="DIR", help="write the split's retrieval task in BEIR's layout")
    add(
        "--audit",
        action="store_true",
        help="check the stated answers by running the programs in ProbLog",
    )
    add("--json", action="store_true", help="print the counts as JSON")


def _add_grade_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="a table with the columns response and gold")


def _add_solve_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="a program in the language of NLP4PLP")
    add("--seconds", type=float, default=60, help="the limit on processor time (default: 60)")


def _add_similar_arguments(parser: argparse.ArgumentParser) -> None:
    query, add = parser.add_mutually_exclusive_group(required=True), parser.add_argument
    query.add_argument("text", nargs="?", help="the problem to find matches for")
    query.add_argument("--file", help="a table of such problems, or a text file with one a line")
    _add_parameters(parser, "dataset", "columns")
    add(
        "--by",
        choices=("mathematics", "wording"),
        default="mathematics",
        help="match the mathematics that a problem needs (the default), or its wording, "
        "to find copies and rephrasings",
    )
    add("--model", help="the model to search with, such as a directory that finetune wrote")
    add("-k", type=int, default=10, help="how many matches to list (default: 10)")
    add(
        "--min-score",
        type=float,
        metavar="X",
        help="list only matches with at least this score, from 0 to 1, and only queries that "
        "have one (default: 0, or a calibrated threshold with --by wording)",
    )
    add("--json", action="store_true", help="print each query's matches as a line of JSON")


def _add_generate_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE.jsonl", help="the file to write")
    add("--seed", type=int, required=True, help="the random seed; a seed always gives the same set")
    add(
        "--size",
        type=int,
        default=3600,
        metavar="N",
        help="how many problems to write (default: 3600)",
    )
    add("--force", action="store_true", help="replace the file if it exists")


def _add_finetune_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--target",
        choices=("program", "answer", "retrieval"),
        default="program",
        help="teach a causal model to write each problem's program (the default) or its answer, "
        "or train an embedder to retrieve problems of the same archetype",
    )
    add("--model", help="the model to start from; the default depends on the target")
    add(
        "--dataset", action="append", help="the problems to train on; may be repeated for retrieval"
    )
    _add_parameters(parser, "columns", "seed", "test_size", "device")
    add("--out", metavar="DIR", help="the directory for the trained model (default: under models/)")
    add(
        "--epochs",
        type=int,
        metavar="N",
        help="for program and answer: passes over the problems (default: 3)",
    )
    add("--steps", type=int, metavar="N", help="for retrieval: how many batches to train on")
    add("--all", action="store_true", help="for retrieval: hold no problem out, for deployment")
    add(
        "--checkpoints",
        type=int,
        default=0,
        metavar="N",
        help="for program and answer: train every layer by LoRA, and keep N adapters along the way",
    )


def _add_book_arguments(parser: argparse.ArgumentParser) -> None:
    _add_parameters(parser, "out")


_COMMANDS = {
    "run": (
        _add_run_arguments,
        "measure a model's accuracy, consistency and retrieval, and build the book",
    ),
    "compare": (
        _add_compare_arguments,
        "write one table and one figure for the runs that you name",
    ),
    "similar": (
        _add_similar_arguments,
        "find the problems in a dataset with the same mathematics, or wording, as yours",
    ),
    "finetune": (
        _add_finetune_arguments,
        "train a small model to write programs, or an embedder to retrieve",
    ),
    "dataset": (_add_dataset_arguments, "count, audit or export a dataset's problems"),
    "grade": (_add_grade_arguments, "grade a table of replies against their gold answers"),
    "solve": (
        _add_solve_arguments,
        "compute the probability that a program asks for, with ProbLog",
    ),
    "generate": (
        _add_generate_arguments,
        "write a fresh set of probability problems like builtin-2",
    ),
    "book": (_add_book_arguments, "build the book from stored runs, without loading a model"),
}


def build_parser() -> argparse.ArgumentParser:
    """Build the parser of `mathsim` and its subcommands."""
    parser = _Parser(
        prog="mathsim",
        description="Does a model that solves maths problems also recognise which are alike?",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (add_arguments, description) in _COMMANDS.items():
        # An abbreviation that works today could turn ambiguous with a later flag.
        add_arguments(
            commands.add_parser(name, help=description, description=description, allow_abbrev=False)
        )
    return parser
