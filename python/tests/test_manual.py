import runpy
import shutil
import subprocess
import sys

import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_in_the_docs_run(page, read_examples, tmp_path, monkeypatch):
    examples = read_examples(page)
    namespace = {}
    shutil.copytree("samples", tmp_path / "samples")
    shutil.copy("tests/fixtures/trees-v1.backprop", tmp_path / "trees.model")
    shutil.copy("tests/fixtures/fir-v1.adaline", tmp_path / "room.filter")
    shutil.copy("src/echo/suppress/built-in.weights", tmp_path / "laptop.weights")
    monkeypatch.chdir(tmp_path)
    assert examples
    for example in examples:
        exec(example, namespace)  # noqa: S102


@pytest.mark.parametrize("name", ["system_identification", "linear_prediction", "noise_cancellation"])
def test_each_worked_example_agrees_with_theory(name):
    runpy.run_path(f"python/examples/{name}.py", run_name="__main__")


def test_the_transcript_contains_only_near_end_speech():
    command = [sys.executable, "python/examples/transcribe.py", "samples/mic.wav", "samples/speaker.wav"]
    words = set(subprocess.check_output(command, text=True).split())
    assert {"interrupt", "bicycle"} <= words
    assert not {"thank", "calling", "office", "ferry", "tickets", "market"} & words


def test_the_stubs_match_the_module(tmp_path):
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "adaline"], cwd=tmp_path, check=True)


def test_the_asyncio_agent_is_interrupted_when_the_user_starts():
    command = [sys.executable, "python/examples/barge_in.py", "samples/mic.wav", "samples/speaker.wav"]
    assert 4.9 <= float(subprocess.check_output(command, text=True).split()[2]) <= 5.4


def test_the_first_example_for_voice_agents_runs(read_examples):
    example = read_examples("docs/voice-agents.md")[0]
    namespace = {"sentence": bytes(48_000), "chunk": bytes(320)}
    exec(example, namespace)  # noqa: S102
    assert namespace["clean"] == bytes(320) and namespace["canceller"].queued_s > 0.9
