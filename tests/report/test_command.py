import pickle
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.shell_completion import ShellComplete

import metaid as api
from metaid.cli.main import cli


def test_a_report_depends_on_its_recipe_alone(metaid, identified, tmp_path):
    ranks, page = identified / "ranks.h5", tmp_path / "report.html"
    metaid("report", ranks, "-o", page, "--jobs", 2)
    assert page.read_bytes() == (identified / "report.html").read_bytes()
    assert str(identified.parent) not in page.read_text("utf-8")
    assert "up to date" in metaid("report", ranks, "-o", page).stderr
    assert "up to date" not in metaid("report", ranks, "-o", page, "--top", 2).stderr
    assert "up to date" not in metaid("report", ranks, "-o", page, "--top", 2, "--force").stderr


def test_mistakes_are_named(metaid, identified, tmp_path):
    assert "ends in .html" in metaid("report", identified / "ranks.h5", "-o", tmp_path / "a.tsv", status=1).stderr
    assert "metaid rank" in metaid("report", identified / "trees.h5", "-o", tmp_path / "a.html", status=1).stderr


def test_identify_sums_up_and_may_leave_out_the_report(metaid, samples, tmp_path):
    arguments = "identify", samples / "queries.mgf", "-o", tmp_path
    summary = metaid(*arguments, "--no-report").stderr
    assert "20 of 20 features" in summary and "features.tsv" in summary and not (tmp_path / "report.html").exists()
    assert f"Results: {tmp_path / 'report.html'}" in metaid(*arguments).stderr
    assert "report.html is up to date" in metaid(*arguments).stderr
    assert "other results" not in metaid(*arguments, "--no-report").stderr
    assert "other results" in metaid(*arguments, "--no-report", "--top", 1).stderr


def commands(command=cli, words=()):
    yield list(words), command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*words, name))


def complete(words, incomplete=""):
    return ShellComplete(cli, {}, "metaid", "_METAID_COMPLETE").get_completions(words, incomplete)


def test_every_help_has_an_example(metaid):
    for words, _ in commands():
        text = metaid(*words, "--help").stdout
        assert " ".join(["metaid", *words]) in text.partition("Example")[2], words


def test_commands_options_and_files_complete():
    assert [item.value for item in complete([], "re")] == ["report"]
    assert [item.value for item in complete(["identify"], "--no-rep")] == ["--no-report"]
    for words, command in commands():
        if not isinstance(command, click.Group):
            assert [item.type for item in complete(words)] == ["file"], words
        for option in command.params:
            if {"--output", "--model", "--db", "--decoys", "--features", "--candidates"} & set(option.opts):
                assert [item.type for item in complete([*words, option.opts[-1]])] == ["file"], (words, option.opts)


def test_importing_the_api_loads_no_science():
    code = "import sys, metaid; sys.exit(bool({'numpy', 'click'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_every_public_name_is_there_and_documented():
    manual = (Path(__file__).parents[2] / "docs" / "python-api.md").read_text("utf-8")
    for name in api.__all__:
        assert pickle.loads(pickle.dumps(getattr(api, name))) is getattr(api, name)
        assert f"`{name}" in manual


def test_the_api_takes_text_for_paths(samples, identified, tmp_path):
    api.identify(str(samples / "queries.mgf"), str(tmp_path), databases="default", report=False, jobs=1)
    assert list(api.read_table(f"{tmp_path}/ranks.h5")) == list(api.read_table(identified / "ranks.h5"))
    api.export(f"{tmp_path}/ranks.h5", f"{tmp_path}/one.mgf", ids=12)
    assert (tmp_path / "one.mgf").read_text().count("BEGIN IONS") == 1
    with pytest.raises(api.InputError, match="does not exist"):
        api.describe_stage(f"{tmp_path}/none.h5")
