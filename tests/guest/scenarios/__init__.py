"""What each boot of a guest runs, in order. Nothing here may be called on the host."""

from tests.guest.scenarios import lifecycle, redundancy, refusals, special

BOOTS = {
    "build": [
        lifecycle.the_operators_layout_is_built,
        lifecycle.xfs_on_lvm_is_built,
        lifecycle.luks_on_raid1_is_built,
    ],
    "reboot": [
        lifecycle.data_survives_a_reboot_with_the_drives_reordered,
        lifecycle.a_second_apply_changes_nothing,
        lifecycle.a_run_starts_stopped_layers_only_with_a_token,
        lifecycle.teardown_is_guarded,
        lifecycle.teardown_leaves_nothing,
    ],
    "damage": [
        refusals.disks_in_use_are_refused,
        refusals.disks_in_use_under_another_name_are_refused,
        refusals.disks_under_root_boot_or_the_source_are_refused,
        refusals.data_needs_wipe,
        refusals.bad_mount_points_are_refused,
        refusals.nothing_is_erased_without_consent,
        redundancy.raid5_scrub_finds_an_injected_mismatch,
        special.an_ordinary_user_works_through_sudo,
    ],
    "special": [
        special.an_aoe_disk_is_exported_attached_and_used,
        special.an_interrupted_apply_goes_on,
        special.an_old_token_never_formats_again,
        special.the_script_builds_the_layout,
        special.a_sweep_ranks_two_layouts,
        special.lvm_and_luks_work_without_udev,
    ],
}


def _drives(prefix, count, mib):
    return {f"{prefix}{number}": mib for number in range(count)}


# Each guest's boots, and its drives. The guests run side by side.
GUESTS = [
    (
        ["build", "reboot"],
        _drives("RAID", 4, 128) | _drives("LVM", 2, 320) | _drives("CRYPT", 2, 32),
    ),
    (["damage"], _drives("SPARE", 3, 16) | _drives("USB", 1, 16)),
    (["special"], _drives("SPARE", 2, 24)),
]
