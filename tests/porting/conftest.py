import pytest

from plandiff.porting import baseline, changes, showing
from plandiff.porting.port import PortOptions, prepare_port, project_for


@pytest.fixture
def app(folder, monkeypatch):
    """A project on 0.5.1, whose `port` does what the command does short of running the cases."""

    def port(*paths, write=True, **options):
        wanted = PortOptions([folder.path / path for path in paths], **options)
        made = prepare_port(wanted, project := project_for(wanted), print)
        baseline.add_old_side_settings(made, project, insists=write)
        changes.write(made.changes if write else [])
        return showing.as_data(made, is_written=write)

    monkeypatch.chdir(folder.path)
    folder.write("requirements.txt", "semantic-kernel==0.5.1.dev0\n")
    folder.port, folder.read = port, lambda name: (folder.path / name).read_text("utf-8")
    return folder
