"""What workers print and log."""

import faulthandler
import logging
import os
import subprocess
import sys

import accelkit as ak
from conftest import eventually, python
from runner import Runner


def test_output_is_marked_and_comes_before_the_result(runners, capsys):
    for turn in range(50):
        runners[1].run(print, f"é {turn}\nmore").result()
        assert capsys.readouterr().out == f"[rank 1] é {turn}\n[rank 1] more\n"
    runners.run(lambda: [print("x" * 3000, file=sys.stderr) for _ in range(100)] and None).result()
    lines = sorted(capsys.readouterr().err.splitlines())
    assert lines == [f"[rank {rank}] {'x' * 3000}" for rank in (0, 1) for _ in range(100)]


def test_native_code_children_and_last_words_are_marked_too(capsys):
    def noisy():
        subprocess.run([sys.executable, "-c", "print('child')"], check=True)
        os.write(1, b"\xff\n")
        os.write(2, b"\x1enot a record\nunfinished")
        faulthandler._sigsegv()

    with ak.spawn("cpu", env={"PYTHONFAULTHANDLER": 1}) as workers:
        assert isinstance(workers.start(Runner).run(noisy).exception(), ak.WorkerDied)
        out, err = capsys.readouterr()
    assert out == "[rank 0] child\n[rank 0] \ufffd\n"
    assert err.startswith("[rank 0] not a record\n[rank 0] unfinished")
    assert "Segmentation fault" in err


def test_unfinished_line_is_shown_and_another_rank_does_not_join_it(runners, capsys):
    shown = []

    def has(text):
        shown.append(capsys.readouterr().out)
        return "".join(shown).endswith(text)

    runners[0].run(os.write, 1, b"\r10%").result()
    eventually(lambda: has("10%"))
    runners[0].run(print, "\r20%", end="", flush=True).result()
    runners[1].run(print, "hello").result()
    eventually(lambda: has("hello\n"))
    assert "".join(shown) == "\r[rank 0] 10%\r[rank 0] 20%\n[rank 1] hello\n"


def test_inherited_output_is_left_alone(capfd):
    with ak.spawn("cpu", output="inherit") as workers:
        workers.start(Runner).run(print, "plain").result()
    assert capfd.readouterr().out == f"plain{os.linesep}"


def test_records_reach_the_parents_loggers_at_their_levels(caplog):
    def work():
        logging.getLogger("quiet").info("hidden")
        logging.getLogger("loud.part").debug("%d%%", 5, extra={"step": 7, "lock": sys.stdin})
        try:
            int("x")
        except ValueError:
            logging.exception("y" * 10**6)

    caplog.set_level(logging.DEBUG, "loud")
    with ak.spawn("cpu", processes=2) as workers:
        workers.start(Runner)[1].run(work).result()
        first, second = caplog.records
        assert (first.name, first.levelname, first.message) == ("loud.part", "DEBUG", "[rank 1] 5%")
        assert (first.rank, first.device, first.step, first.funcName) == (1, "cpu", 7, "work")
        assert first.process == workers.pids[1]
    assert second.message.endswith("more characters]") and "ValueError" in second.exc_text


def test_record_is_shown_once_whoever_has_the_handlers():
    code = """
    import logging, os, runner
    os.dup2(1, 2)
    def work():
        logging.getLogger("library").addHandler(logging.NullHandler())
        logging.getLogger("library").warning("silenced")
        logging.getLogger("plain").warning("no handler")
        logging.basicConfig(level="INFO", format="own %(message)s")
        logging.info("handler")
    ak.spawn("cpu").start(runner.Runner).run(work).result()
    """
    assert python(code) == "[rank 0] no handler\n[rank 0] own handler"
