"""The step that keeps the map small."""

import stages.compact
from db.importing import ImportFailed
from planning.compactness import FileSize
from runtime.run import Run
from stages.importing.partitions import Folders
from tasks.base import task
from tasks.switching import start_over_if_crossed


@task("compact", lambda _, file, imports: f"compact {file.file}")
def rebuild(run: Run, file: FileSize, imports: bool) -> FileSize:
    with run.stage("compact") as stage:
        start_over_if_crossed(run)  # the map server's update can begin between a follower's turns
        if imports:
            try:
                folders = Folders(stage.scratch, run.settings.mysql_folder)
                return stages.compact.rebuild(stage, file, folders)
            except ImportFailed as error:
                if run.settings.load == "import":
                    raise
                run.note(f"MySQL rebuilds {file.file} itself, since its import failed. {error}")
        return stages.compact.rebuild(stage, file, None)
