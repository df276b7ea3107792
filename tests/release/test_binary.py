"""The one file, by itself."""

import subprocess

from fakes import World
from support import FILES, Case, run

BINARY = FILES / "appliance"
MOST_BYTES = 25_000_000


class Static(Case):
    def test_it_needs_no_shared_library(self) -> None:
        self.assertNotRegex(run("readelf", "--dynamic", "--program-headers", BINARY), "NEEDED|INTERP")

    def test_it_is_small(self) -> None:
        size = BINARY.stat().st_size
        print(f"{size:,} bytes", end=" ", flush=True)
        self.assertLessEqual(size, MOST_BYTES, f"{size - MOST_BYTES:,} bytes too large")

    def test_it_names_its_commit(self) -> None:
        self.assertRegex(run(BINARY, "--version"), r"^appliance \S+ \([0-9a-f]{7}\)$")


class Installed(Case):
    def test_it_answers_a_member_outside_the_checkout(self) -> None:
        world, home = World(), self.folder()
        self.addCleanup(world.close)
        command = [str(BINARY), "serve", "--data-dir=data", "--listen=127.0.0.1:0", "--set=mcp.listen=127.0.0.1:0"]
        variables = {"HOME": str(home), "APPLIANCE_LOG__LEVEL": "warn", **world.variables}
        with subprocess.Popen(command, cwd=home, env=variables, stdout=subprocess.DEVNULL) as server:
            try:
                self.assertEqual(world.ask("#kayaks"), "Noted #kayaks")
            finally:
                server.terminate()
        self.assertEqual(server.returncode, 0)
