import re
import subprocess

from PIL import Image


def test_the_demo_prints_a_gain_and_draws_the_comparison(root, tmp_path):
    done = subprocess.run([root / "dev", "demo", tmp_path], stdout=subprocess.PIPE, check=True)
    assert float(re.search(rb"([-+][\d.]+) dB", done.stdout)[1]) > 1.5
    with Image.open(tmp_path / "comparison.png") as picture:
        assert picture.width > 3 * picture.height


def test_a_command_keeps_its_own_output_and_status(root):
    command = [root / "dev", "run", "sh", "-c", 'test -x "$FINESCALE_PYTHON" && echo yes; exit 3']
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    assert (done.stdout, done.returncode) == (b"yes\n", 3)
