import contextlib
import io
import logging

import pytest
import torch

from tests import kit
from wakeheads.cli import main

torch.set_num_threads(1)  # The tests run in parallel.


class Cli:
    """Runs a command in this process. Keyword arguments become flags."""

    def status(self, *words, **flags):
        arguments = list(map(str, words))
        for name, value in flags.items():
            arguments += [f"--{name}"] if value is True else [f"--{name}", str(value)]
        out, err, status = io.StringIO(), io.StringIO(), 0
        handler = logging.StreamHandler(log := io.StringIO())
        logging.getLogger("wakeheads").addHandler(handler)
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                main(arguments)
            except SystemExit as stop:
                status = stop.code
            finally:
                logging.getLogger("wakeheads").removeHandler(handler)
        self.out, self.err, self.log = out.getvalue(), err.getvalue(), log.getvalue()
        return status

    def __call__(self, *words, **flags):
        assert self.status(*words, **flags) == 0, self.err
        return self.out

    def refuses(self, *words, **flags):
        """The one-line message."""
        assert self.status(*words, **flags) == 2, self.out
        message = self.err.splitlines()[-1]
        assert message.startswith("wakeheads") and not self.out and "Traceback" not in self.err
        return message


@pytest.fixture(scope="session")
def cli():
    return Cli()


@pytest.fixture(scope="session")
def lists(tmp_path_factory):
    return kit.write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return kit.write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def pools(cli, lists, checkpoint, tmp_path_factory):
    """The flags of train-head, for keyword 0."""
    folder = tmp_path_factory.mktemp("pools")
    for split, min_duration in (("train", 50), ("dev", 0)):
        cli(
            "extract",
            checkpoint=checkpoint,
            test_data=lists / f"{split}.list",
            output_dir=folder / split,
            min_duration=min_duration,
        )
    return {"train_feats": folder / "train", "dev_feats": folder / "dev", "dev_list": lists / "dev.list"}


@pytest.fixture(scope="session")
def head(cli, pools, tmp_path_factory):
    path = tmp_path_factory.mktemp("head") / "head.pt"
    cli("train-head", **pools, out_model=path, variant="v3", loss="ce", epochs=3, batch_size=64)
    return path


@pytest.fixture
def score(cli, checkpoint, head, tmp_path):
    """Scores a list with the baseline and the head, and returns the folder of the two files."""
    folders = (tmp_path / f"scores{number}" for number in range(1000))

    def run(test_data, keyword="<HEY_SNIPS>", heads=(head,), **flags):
        jobs = kit.write_jobs(next(folders), heads, keyword)
        cli("score", **{"checkpoint": checkpoint, "jobs": jobs, **flags}, test_data=test_data)
        return jobs.parent

    return run
