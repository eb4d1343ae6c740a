import re
import shlex
from pathlib import Path

from finescale.core.app import cli
from finescale.core.jobs.registry import JOBS

PAGE = Path(__file__).parents[2] / "docs" / "papers.md"


def test_every_command_for_the_papers_makes_a_valid_job():
    commands = re.findall(r"`finescale ([^`]+)`", PAGE.read_text("utf-8"))
    assert len(commands) > 20
    parser = cli._parser()
    for command in commands:
        fields = vars(parser.parse_args(shlex.split(command.replace("X Y", "1 2"))))
        job = JOBS[fields.pop("job")]
        assert job(**cli._split_lists(job, fields)).name == command.split()[0]
