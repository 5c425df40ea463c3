"""Boot a QEMU guest on image files, run one list of scenarios in it, and collect the results."""

import json
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from storage.commands import run
from tests.guest.toolbox import Toolbox

PROJECT = Path(__file__).parents[2]
KERNEL_FLAG = "ct_ingest_guest"
# With programs at fixed addresses, QEMU translates each one's code only once.
SPEED_FLAGS = "norandmaps mitigations=off init_on_alloc=0 audit=0 cryptomgr.notests"
BOOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
BOOT_SECONDS = 1800
WARM_UP = (
    "import cli.bench, cli.storage, flows.settings, runtime.folder_checks, storage.scrub, "
    "storage.sweep.running, tests.guest.inside"
)

INIT = """#!/busybox sh
set -e
/busybox mkdir -p /bin /host /tools /changes /new
/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
share="-t 9p -o trans=virtio,version=9p2000.L,msize=512000"
mount $share,ro,cache=loose host /host
mount $share,ro,cache=loose tools /tools
mount -t tmpfs tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/tools:/host,upperdir=/changes/upper,workdir=/changes/work root /new
mkdir -p /new/exchange
mount $share exchange /new/exchange
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t devtmpfs devtmpfs /new/dev
mount -t tmpfs tmpfs /new/run
export PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 TERM=dumb PYTHONPATH={project}
export PYTHONPYCACHEPREFIX={bytecode} PYTHONDONTWRITEBYTECODE=1
exec /busybox switch_root /new {python} -u -m tests.guest.inside {boot}
"""


def compile_bytecode(folder: Path) -> Path:
    """Compiling takes many times as long in the guest."""
    variables = {"PYTHONPYCACHEPREFIX": str(folder), "PYTHONDONTWRITEBYTECODE": ""}
    run([sys.executable, "-c", WARM_UP], environment=variables | {"PYTHONPATH": str(PROJECT)})
    return folder


class Guest:
    """The drives and the exchange folder outlive a boot, as a real machine's disks do."""

    def __init__(self, toolbox: Toolbox, bytecode: Path, folder: Path, drives: dict[str, int]):
        """Drives are sizes in MiB by serial number. One called USB is attached that way."""
        self.toolbox, self.bytecode, self.folder = toolbox, bytecode, folder
        self.exchange = folder / "exchange"
        self.exchange.mkdir()
        (self.exchange / "drives").write_text(str(len(drives)))
        for serial, size in drives.items():
            with (folder / f"{serial}.img").open("wb") as image:
                image.truncate(size * 2**20)

    def boot(self, name: str, order: Sequence[str], scenarios: Sequence[str]) -> dict[str, str]:
        """Each scenario that ran, with `passed` or its traceback."""
        (self.exchange / "wanted.json").write_text(json.dumps(list(scenarios)))
        shares = {"host": "/,readonly=on", "tools": f"{self.toolbox.root},readonly=on"}
        shares["exchange"] = str(self.exchange)
        command = ["qemu-system-x86_64", "-accel", "tcg", "-M", "q35", "-m", "768"]
        command += ["-nic", "none", "-display", "none", "-no-reboot", "-device", "qemu-xhci"]
        command += ["-serial", f"file:{self.console(name)}", "-kernel", str(self.toolbox.kernel)]
        command += ["-initrd", str(self._initramfs(name))]
        command += ["-append", f"console=ttyS0 quiet panic=-1 {SPEED_FLAGS} {KERNEL_FLAG}"]
        for tag, path in shares.items():
            options = f"mount_tag={tag},security_model=none,multidevs=remap"
            command += ["-virtfs", f"local,path={path},{options}"]
        for serial in order:
            kind = "usb-storage" if serial.startswith("USB") else "nvme"
            image = self.folder / f"{serial}.img"
            command += ["-drive", f"file={image},format=raw,if=none,cache=unsafe,id={serial}"]
            command += ["-device", f"{kind},drive={serial},serial={serial}"]
        run(command, timeout=BOOT_SECONDS)
        # QEMU's exit status says nothing of the guest.
        results = self.exchange / f"{name}.json"
        return json.loads(results.read_text()) if results.exists() else {}

    def console(self, name: str) -> Path:
        return self.folder / f"{name}.console"

    def _initramfs(self, name: str) -> Path:
        tree = self.folder / f"{name}.tree"
        (tree / "modules").mkdir(parents=True)
        shutil.copy(self.toolbox.busybox, tree)
        for position, module in enumerate(self._boot_modules()):
            shutil.copy(self.toolbox.modules / module, tree / "modules" / f"{position:02}.ko")
        words = {"project": str(PROJECT), "python": sys.executable, "boot": name}
        words["bytecode"] = str(self.bytecode)
        (tree / "init").write_text(INIT.format(**{k: shlex.quote(v) for k, v in words.items()}))
        (tree / "init").chmod(0o755)
        names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
        archive = self.folder / f"{name}.cpio"
        with archive.open("wb") as output:
            pack = [self.toolbox.busybox, "cpio", "-o", "-H", "newc"]
            subprocess.run(pack, input=names.encode(), stdout=output, cwd=tree, check=True)
        return archive

    def _boot_modules(self) -> list[str]:
        """Module files, each after those that it needs."""
        ordered: list[str] = []
        for line in (self.toolbox.modules / "modules.dep").read_text().splitlines():
            module, _, needs = line.partition(":")
            if Path(module).name.partition(".")[0] in BOOT_MODULES:
                ordered += [*reversed(needs.split()), module]
        return list(dict.fromkeys(ordered))
