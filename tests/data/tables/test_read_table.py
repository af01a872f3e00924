import gzip
from random import Random

import pandas as pd
import pytest

from mathsim_utils import MathsimError, load_dataset
from tests.support.jsonl import read_jsonl
from tests.support.tables import EXPECTED_1, LAYOUTS_1, LAYOUTS_3, load_layout, load_problems

CLEAN_CSV = "id,text,answer,archetype\n1,Half; of it?,0.5,a\n2,A café's eighth?,0.125,b\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("id,text,answer,archetype", " ID , Text,ANSWER,Archetype"),
        "\n" + CLEAN_CSV.replace("a\n2", "a\n,,,\n\n2") + ",,,\n",
        CLEAN_CSV.replace("0.5", "50%").replace("0.125", "12.5 %"),
        CLEAN_CSV.replace("0.5", "５０％").replace("0.125", "０．１２５"),
        CLEAN_CSV.replace(",", "\t"),
        "My problems\nExported,today\n\n" + CLEAN_CSV,
        CLEAN_CSV.encode("cp1252"),
        CLEAN_CSV.encode("utf-16"),
        'sep=;\nid;text;answer;archetype\n1;"Half; of it?";0,5;a\n2;A café\'s eighth?;0,125;b\n',
        "text,answer,archetype,\nHalf; of it?,.5,a,\nA café's eighth?,1.25E-01,b,\n",
    ],
)
def test_read_table_accepts_saved_csv_variants(tmp_path, text):
    assert load_problems(tmp_path, text) == load_problems(tmp_path, CLEAN_CSV)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "json", "jsonl"])
def test_read_table_gives_equal_problems_in_every_format(tmp_path, suffix):
    clean = load_problems(tmp_path, CLEAN_CSV)
    frame, path = pd.read_csv(tmp_path / "p.csv"), tmp_path / f"p.{suffix}"
    if suffix.startswith("json"):
        frame.to_json(path, orient="records", lines=suffix == "jsonl")
    else:
        (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path, index=False)
    assert load_dataset(path).problems == clean


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "p.csv",
            "0,First?,1,a\n" + CLEAN_CSV,
            "row 1: a full row stands above the header in row 2",
        ),
        ("p.csv", CLEAN_CSV.replace("2,A", "1,A"), "row 3: duplicate id '1', first used in row 2"),
        ("p.csv", CLEAN_CSV.replace("0.5", "2-Jan"), "row 2: .* is a date"),
        ("p.csv", CLEAN_CSV.replace("0.5", "2026-01-02"), "row 2: .* is a date"),
        ("p.csv", CLEAN_CSV.replace("0.5", "01/02/2026"), "row 2: .* is a date"),
        ("p.csv", CLEAN_CSV.replace("0.5", "0,5"), "row 2: more cells"),
        ("p.csv", CLEAN_CSV.replace("Half", '"Half'), "quotes"),
        ("p.tsv", CLEAN_CSV.replace("Half", '"Half').replace(",", "\t"), "quotes"),
        (
            "p.csv",
            "text;answer;archetype\nx;1,234;a\n",
            "row 2: .* decimal or a number of thousands",
        ),
        ("p.csv", CLEAN_CSV.replace("text", "question"), "no column 'text'.*'question'.*--columns"),
        ("p.csv", CLEAN_CSV.encode() + b"\x81\xff", "not UTF-8"),
        ("p.csv.gz", gzip.compress(CLEAN_CSV.encode(), mtime=0)[:-12], "cannot read"),
        ("p.csv.gz", CLEAN_CSV, "Not a gzipped file"),
        ("p.csv", "", "no rows"),
        ("p.jsonl", '{"text": "a"}\n{"text": ', "line 2: not valid JSON"),
        ("p.json", "[" * 100_000, "nested deeper"),
        ("p.json", "[1, 2]", "expected an object"),
        ("p.xlsx", CLEAN_CSV, "cannot read"),
        ("p.parquet", CLEAN_CSV, "cannot read"),
        ("p.zip", CLEAN_CSV, "cannot read"),
        ("p.docx", CLEAN_CSV, "cannot tell the format"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_read_table_rejects_ambiguous_or_malformed_files(tmp_path, name, text, message):
    with pytest.raises(MathsimError, match=message):
        load_problems(tmp_path, text, name)


@pytest.mark.parametrize(
    ("name", "suffix"),
    [("verl.jsonl", "parquet"), ("gsm8k.jsonl", "json")]
    + [(name, suffix) for name in ("aqua.jsonl", "gsm8k.jsonl") for suffix in ("csv", "parquet")],
)
def test_read_table_accepts_layouts_saved_by_pandas(name, suffix, tmp_path):
    getattr(pd.DataFrame(read_jsonl(LAYOUTS_1 / name)), f"to_{suffix}")(
        path := tmp_path / f"p.{suffix}"
    )
    assert (
        load_dataset(path, EXPECTED_1["problems"][name]["columns"]).problems
        == load_layout(name).problems
    )


def test_read_table_decodes_every_supported_encoding(tmp_path):
    random, path = Random(0), tmp_path / "p.csv"
    words = ["€1500", "3²+4²", "£3", "½", "×", "Zoë's", "90°", "–", "café", "many", "How"]
    for _ in range(30):
        text = " ".join(random.choices(words, k=random.randint(1, 12)))
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
            path.write_text(f"text,answer\n{text},1\n", encoding=encoding)
            assert load_dataset(path).texts == [text]


def test_read_saved_dataset_lists_split_directories(tmp_path):
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["test"]}')
    (tmp_path / "test").mkdir()
    (tmp_path / "test" / "state.json").write_text("{}")
    with pytest.raises(MathsimError, match="each split; give .*test"):
        load_dataset(tmp_path)


@pytest.mark.parametrize("count", [1, 2])
def test_read_xml_reads_asdiv(tmp_path, count):
    problems = "".join(
        f'<Problem ID="00{n}" Grade="1"><Body>Al &amp; Jo have <b>7</b> and 2 coins.</Body>'
        '<Question>How many?</Question><Solution-Type Subgoal-1="x">Addition</Solution-Type>'
        "<Answer>9 (quarters)</Answer><Formula>7+2=9</Formula></Problem>\n"
        for n in range(count)
    )
    (path := tmp_path / "ASDiv.xml").write_text(
        f'<?xml version="1.0" encoding="UTF-8" ?>\n<File><ProblemSet>{problems}</ProblemSet></File>'
    )
    dataset = load_dataset(path, "text=Body+Question,equation=Formula")
    assert [(p.id, p.text, p.answer, p.archetype[0]) for p in dataset.problems] == [
        (f"00{n}", "Al & Jo have 7 and 2 coins. How many?", "9", "n + n") for n in range(count)
    ]
    path.write_text(path.read_text()[:-9])
    with pytest.raises(MathsimError, match="cannot read .* as xml"):
        load_dataset(path)


def test_read_json_reports_object_outside_row_list(capsys):
    dataset = load_dataset(LAYOUTS_3 / "original_beside_list.json", "text=question")
    assert [problem.value for problem in dataset.problems] == [21, 40]
    assert "the object 'original' has the columns of a row" in capsys.readouterr().err
