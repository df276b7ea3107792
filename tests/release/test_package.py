"""The .deb and its unit, on a Debian that boots systemd in a container."""

import json
import os
import re
import urllib.request
from functools import partial
from pathlib import Path

from fakes import World
from support import FILES, Case, attempt, require_isolation, run, until

ROOT = Path(__file__).parents[2]
SETTINGS = "/etc/appliance/appliance.toml"
DROP_INS = "/etc/systemd/system/appliance.service.d"
AS_SERVICE = "cd /; runuser -u appliance -- env XDG_RUNTIME_DIR=/run/appliance"
MACHINE = [
    *["--name=debian", "--network=host", "--cgroupns=private", "--tmpfs=/run:exec", "--tmpfs=/tmp:exec,mode=1777"],
    # Not privileged: this is what systemd needs to make a sandbox, and Podman to run inside it.
    *["--cap-add=SYS_ADMIN,SYS_PTRACE,NET_RAW", "--device=/dev/net/tun"],
    *["--security-opt=apparmor=unconfined", "--security-opt=seccomp=unconfined"],
    # Podman's storage cannot be on the container's own overlay.
    "--volume=/var/lib",
    f"--volume={os.environ['RELEASE_DIST']}:/dist:ro",
]
BOOT = """
# The container's own part of cgroup v2, as on a current Debian, whichever version this machine uses.
umount -R /sys/fs/cgroup
mount -t cgroup2 none /sys/fs/cgroup
# What Podman finds on a real machine: this device open to all, and a /proc and /sys with nothing covered.
chmod 666 /dev/net/tun
install -d -m 700 /run/whole /run/whole/proc /run/whole/sys
mount -t proc proc /run/whole/proc
mount -t sysfs sysfs /run/whole/sys
exec /lib/systemd/systemd
"""


def setUpModule() -> None:
    require_isolation()


class Package(Case):
    def setUp(self) -> None:
        self.addCleanup(run, "podman", "rm", "--all", "--force", "--volumes", "--time=0")
        run("podman", "run", "-d", *MACHINE, "localhost/test-debian", "sh", "-ec", BOOT)
        until("systemd", lambda: self.tries("systemctl is-active multi-user.target"))
        self.world = World()
        self.addCleanup(self.world.close)

    def sh(self, script: str, stdin: str = "") -> str:
        try:
            return run("podman", "exec", "-i", "debian", "sh", "-ec", script, stdin=stdin)
        except AssertionError as error:
            error.add_note(attempt("podman", "exec", "debian", "journalctl", "--lines=20").stdout)
            raise

    def tries(self, script: str) -> bool:
        return attempt("podman", "exec", "debian", "sh", "-ec", script).returncode == 0

    def unit(self, name: str) -> str:
        return self.sh(f"systemctl show --value --property={name} appliance")

    def install(self) -> str:
        return self.sh("apt-get install -y /dist/appliance_*.deb")

    def follow_the_manual(self, start: str) -> None:
        steps = re.search(f"```sh\n({start}.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
        assert steps, f"the manual has no steps that start with {start}"
        self.sh(steps[1].replace("sudo ", ""))

    def edit(self, section: str, **values: str) -> None:
        """Fills in empty keys of the settings file that the package made."""
        text = self.sh(f"cat {SETTINGS}")
        start = text.index(f"\n[{section}]") if section else 0
        for key, value in values.items():
            self.assertIn(f'\n{key} = ""', text[start:])
            text = text[:start] + text[start:].replace(f'\n{key} = ""', f"\n{key} = {json.dumps(value)}", 1)
        self.sh(f"cat >{SETTINGS}", text + "\n")

    def connect_to_the_world(self) -> None:
        variables = self.world.variables
        self.sh(f"sed -i '/^.telegram.$/a api_url = \"\"' {SETTINGS}")
        self.edit("telegram", api_url=variables["TELEGRAM_API_URL"], token=variables["TELEGRAM_BOT_TOKEN"])
        self.edit("model", url=variables["OPENAI_BASE_URL"], key=variables["OPENAI_API_KEY"])
        self.sh("systemctl reload appliance")

    def save_in_the_console(self, form: str) -> None:
        browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        browser.open(json.loads(self.sh("appliance login --json"))["link"], timeout=30).close()
        browser.open("http://127.0.0.1:8081/admin/settings", form.encode(), timeout=30).close()

    def verify_unit(self) -> None:
        # It only warns of a line that it ignores.
        self.assertEqual(self.sh("systemd-analyze verify appliance.service 2>&1"), "")

    def test_it_installs_upgrades_and_leaves_without_losing_data(self) -> None:
        self.assertIn("sudo appliance login", self.install())
        self.assertEqual((self.unit("ActiveState"), self.unit("UnitFileState")), ("active", "enabled"))
        self.assertEqual(self.sh(f"stat -c '%U %a' {SETTINGS}"), "appliance 600")
        self.assertIn("appliance", self.sh("man appliance-serve"))
        self.sh("bash -c '. /usr/share/bash-completion/completions/appliance && complete -p appliance'")
        self.assertIn("aws-lc-sys", self.sh("zcat /usr/share/doc/appliance/NOTICES.gz"))

        first = self.unit("MainPID")
        self.connect_to_the_world()
        self.world.ask("#kayaks")
        self.assertEqual(self.unit("MainPID"), first, "a reload is not a restart")
        self.assertEqual(self.sh("appliance health"), "ok")
        self.assertRegex(self.sh("appliance config"), r"data_dir .*/var/lib/appliance")
        self.sh("appliance backup /var/tmp/bot.tar")
        self.assertNotIn("/admin/login/", self.sh("journalctl --unit appliance"))
        self.save_in_the_console("community.name=Paddlers")
        settings = self.sh(f"cat {SETTINGS}")
        self.assertRegex(settings, r'(?s)^# The settings.*name = "Paddlers"')

        newer = self.folder()
        run(
            "env",
            "DEB_REVISION=2",
            f"NOTICES={FILES}/NOTICES",
            ROOT / "packaging/build-deb",
            FILES / "appliance",
            newer,
        )
        run("podman", "cp", newer, "debian:/newer")
        self.sh("dpkg --install /newer/*.deb")
        self.assertNotIn(self.unit("MainPID"), [first, "0"])
        self.assertEqual(self.sh(f"cat {SETTINGS}"), settings)

        self.sh("apt-get remove -y appliance")
        self.assertFalse(self.tries("pgrep --uid appliance"))
        self.assertEqual(self.sh(f"cat {SETTINGS}"), settings)
        self.sh("dpkg --install /newer/*.deb")
        self.assertEqual(self.world.ask("#chess"), "Noted #kayaks #chess")

        # With the server stopped, the CLI opens the data itself.
        self.sh("systemctl disable --now appliance && appliance invite && appliance restore --force /var/tmp/bot.tar")
        self.assertEqual(self.sh("find /var/lib/appliance /etc/appliance ! -user appliance"), "")
        self.sh("dpkg --install /newer/*.deb")
        self.assertEqual((self.unit("ActiveState"), self.unit("UnitFileState")), ("inactive", "disabled"))

        self.assertIn("Kept /var/lib/appliance", self.sh("apt-get purge -y appliance"))
        self.sh("test -s /var/lib/appliance/appliance.db; test ! -e /etc/appliance")
        self.assertEqual(self.sh("find /etc/systemd /usr -name 'appliance*'"), "")

    def test_the_unit_is_confined_and_comes_back(self) -> None:
        self.install()
        self.verify_unit()
        self.sh("systemd-analyze security --threshold=20 appliance.service")
        status = self.sh(f"cat /proc/{self.unit('MainPID')}/status")
        self.assertRegex(status, r"(?s)CapBnd:\s0+400\n.*NoNewPrivs:\s1\n.*Seccomp:\s2\n")
        self.assertRegex(self.sh(f"findmnt --task {self.unit('MainPID')} --noheadings --output OPTIONS /"), "^ro,")

        self.edit("", listen=":443")
        self.sh(f"mkdir {DROP_INS}; cat >{DROP_INS}/hurry.conf", "[Service]\nWatchdogSec=4\nRestartSec=0\n")
        self.sh("systemctl daemon-reload && systemctl restart appliance && appliance health && sleep 9")
        self.assertEqual(self.unit("NRestarts"), "0", "it feeds the watchdog")
        for restarts, signal in enumerate(["STOP", "KILL"], 1):
            self.sh(f"kill -{signal} {self.unit('MainPID')}")
            back = f"systemctl show appliance | grep -x NRestarts={restarts} && appliance health"
            until(f"a restart after SIG{signal}", partial(self.tries, back))
        self.sh("systemctl stop appliance")
        self.assertEqual(self.unit("Result"), "success")

    def test_the_drop_in_lets_it_run_sidecars(self) -> None:
        self.install()
        self.follow_the_manual("sudo apt install podman")
        self.verify_unit()

        base = self.folder() / "base.tar"
        run("podman", "save", "--output", base, "localhost/python:3-alpine")
        run("podman", "cp", base, "debian:/base.tar")
        self.sh(f"chmod 644 /base.tar; {AS_SERVICE} podman load --input /base.tar")

        self.edit("", stack="ping")
        self.sh("systemctl restart appliance")
        container = self.await_tools()
        self.sh("systemctl restart appliance")
        self.assertEqual(self.await_tools(), container, "a sidecar outlives the server")
        self.assertTrue(json.loads(self.sh(f"{AS_SERVICE} appliance svc list --json"))[0]["healthy"])
        self.sh(f"{AS_SERVICE} appliance svc recreate ping")
        self.assertNotEqual(self.await_tools(), container)
        # A power cut.
        run("podman", "restart", "--time=0", "debian")
        self.await_tools()

    def test_the_unit_runs_a_bare_binary(self) -> None:
        run("podman", "cp", FILES / "appliance", "debian:/")
        self.sh("mkdir /packaging")
        for part in ["appliance.toml", "systemd"]:
            run("podman", "cp", ROOT / "packaging" / part, "debian:/packaging/")
        self.follow_the_manual("sudo install appliance")
        self.assertEqual(self.sh("/usr/local/bin/appliance health"), "ok")

    def await_tools(self) -> str:
        """Waits for the server to have the sidecar's tools, and gives its container's id and process."""
        self.sh("""timeout 60 sh -c 'until appliance health --json | grep "tools:ping.: .ok"; do sleep 1; done'""")
        return self.sh(AS_SERVICE + " podman inspect --format '{{.Id}} {{.State.Pid}}' appliance-svc-ping")
