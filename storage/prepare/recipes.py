"""The commands that make, start and remove each layer."""

from collections.abc import Sequence
from dataclasses import dataclass

from storage.prepare.devices import Device
from storage.prepare.geometry import BLOCK, SECTOR, luks_offset, stripe_of
from storage.prepare.host import Host, luks_name, md_path
from storage.prepare.layout import KIB, Layout
from storage.prepare.marks import Marks
from storage.prepare.stack import LOGICAL_VOLUME, UNFINISHED
from storage.prepare.steps import Step, step

PACKAGES = {
    "aoe-discover": "aoetools",
    "cryptsetup": "cryptsetup",
    "e2label": "e2fsprogs",
    "lvm": "lvm2",
    "mdadm": "mdadm",
    "mkfs.ext4": "e2fsprogs",
    "mkfs.xfs": "xfsprogs",
    "modprobe": "kmod",
    "vblade": "vblade",
    "xfs_admin": "xfsprogs",
}


def erase(device: Device) -> Step:
    # Without --force, wipefs opens exclusively, and so fails on a disk that came into use.
    paths = dict.fromkeys([*(signature.device for signature in device.signatures), device.path])
    title = f"Erase {device.contents}" if device.signatures else f"Clear {device.path}"
    return step(title, *(["wipefs", "--all", path] for path in paths), writes_disks=True)


def clear_new_layer(path: str) -> Step:
    return step(f"Clear whatever reappears inside {path}", ["wipefs", "--all", path])


def mount_command(layout: Layout, path: str) -> list[str]:
    options = ",".join(layout.options)
    return ["mount", "-t", layout.filesystem, "-o", options, path, str(layout.mount)]


@dataclass(frozen=True)
class Recipes:
    layout: Layout
    marks: Marks
    host: Host

    def _mapper(self, *words: str) -> list[str]:
        # Without udev, device-mapper must make its own device files.
        return [*([] if self.host.udev else ["env", "DM_DISABLE_UDEV=1"]), *words]

    def create_md(self, paths: Sequence[str]) -> Step:
        layout = self.layout
        words = ["mdadm", "--create", md_path(layout.name), "--run", "--metadata=1.2"]
        words += [f"--uuid={self.marks.array}", f"--level={layout.array}"]
        words += [f"--chunk={layout.chunk // KIB}"] if stripe_of(layout) else []
        words += [f"--layout={layout.parity}"] if layout.array == "raid5" else []
        # Without one, each crash costs a full sync. mdadm 4.4 no longer adds it by itself.
        words += ["--bitmap=internal"] if layout.redundant else []
        words += ["--assume-clean"] if layout.assume_clean else []
        words += [f"--raid-devices={len(paths)}", *paths]
        return step(f"Create the {layout.array} array", words, writes_disks=True)

    def assemble_md(self, paths: Sequence[str]) -> Step:
        words = ["mdadm", "--assemble", md_path(self.layout.name), "--run"]
        return step("Start the array", [*words, f"--uuid={self.marks.array}", *paths])

    def stop_md(self, path: str) -> Step:
        return step("Stop the array", ["mdadm", "--stop", path])

    def create_physical_volume(self, position: int, path: str) -> Step:
        uuid = self.marks.physical_volume(position)
        words = self._mapper("lvm", "pvcreate", "--norestorefile", "--uuid", uuid, path)
        return step(f"Give {path} to LVM", words, writes_disks=True)

    def create_volume_group(self, paths: Sequence[str]) -> Step:
        words = self._mapper("lvm", "vgcreate", self.layout.name, *paths)
        return step("Create the volume group", words, writes_disks=True)

    def create_logical_volume(self) -> Step:
        layout = self.layout
        words = self._mapper("lvm", "lvcreate", "--yes", "--name", LOGICAL_VOLUME)
        words += ["--stripes", str(len(layout.devices)), "--stripesize", f"{layout.chunk // KIB}k"]
        return step("Create the striped volume", [*words, "--extents", "100%FREE", layout.name])

    def activate_volume_group(self) -> Step:
        words = self._mapper("lvm", "vgchange", "--activate", "y", self.layout.name)
        return step("Start the volume group", words)

    def remove_volume_group(self) -> Step:
        words = self._mapper("lvm", "vgremove", "--yes", self.layout.name)
        return step("Remove the volume group", words, writes_disks=True)

    def create_key(self) -> Step:
        key = str(self.layout.key_file)
        draft = f"{key}.new"
        return step(
            f"Create the key file {key}",
            ["install", "-D", "--mode=600", "/dev/null", draft],
            ["dd", "if=/dev/urandom", f"of={draft}", "bs=64", "count=1", "conv=fsync"],
            ["mv", "--no-clobber", draft, key],
            ["sync", "--file-system", key],
        )

    def format_luks(self, path: str) -> Step:
        offset = luks_offset(stripe_of(self.layout)) // SECTOR
        words = ["cryptsetup", "luksFormat", "--batch-mode", "--type=luks2"]
        words += [f"--uuid={self.marks.luks}", f"--offset={offset}"]
        if self.layout.key_derivation == "quick":
            words += ["--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000"]
        words += [f"--key-file={self.layout.key_file}", path]
        return step("Encrypt with LUKS2", self._mapper(*words), writes_disks=True)

    def open_luks(self, path: str) -> Step:
        words = ["cryptsetup", "open", f"--key-file={self.layout.key_file}", path]
        return step("Unlock the volume", self._mapper(*words, luks_name(self.layout.name)))

    def close_luks(self, path: str) -> Step:
        return step("Lock the volume", self._mapper("cryptsetup", "close", path))

    def destroy_luks_keys(self, path: str) -> Step:
        words = self._mapper("cryptsetup", "erase", "--batch-mode", path)
        return step("Destroy the volume's keys", words, writes_disks=True)

    def make_filesystem(self, path: str) -> Step:
        stripe, uuid, name = stripe_of(self.layout), self.marks.filesystem, self.layout.name
        if self.layout.filesystem == "ext4":
            make = ["mkfs.ext4", "-q", "-b", str(BLOCK), "-m", "0", "-U", uuid]
            if stripe:
                make += ["-E", f"stride={stripe.stride_blocks},stripe-width={stripe.width_blocks}"]
            label = ["e2label", path, name]
        else:
            make = ["mkfs.xfs", "-q", "-m", f"uuid={uuid}"]
            if stripe:
                make += ["-d", f"su={stripe.chunk // KIB}k,sw={stripe.data_disks}"]
            label = ["xfs_admin", "-L", name, path]
        title = f"Make the {self.layout.filesystem} filesystem"
        return step(title, [*make, "-L", UNFINISHED, path], label, writes_disks=True)

    def mount(self, path: str) -> Step:
        folder, words = str(self.layout.mount), mount_command(self.layout, path)
        return step(f"Mount it at {folder}", ["mkdir", "-p", folder], words)

    def unmount(self) -> Step:
        folder = str(self.layout.mount)
        advice = f"Stop whatever uses {folder}: `fuser -vm {folder}` names it."
        return step(f"Unmount {folder}", ["umount", folder]).model_copy(update={"refusal": advice})

    def hand_over(self, owner: str) -> Step:
        return step("Let its owner write without root", ["chown", owner, str(self.layout.mount)])
