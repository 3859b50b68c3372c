"""cronledger init"""

import click

from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.language import ask_language, language_option
from cronledger.cli.common.output import print_result
from cronledger.cli.common.prompt import is_at_a_terminal
from cronledger.cli.runtime.first_start import setup_of
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.model.units.languages import language_of_locale
from cronledger.settings.values import set_settings
from cronledger.store.base import Role
from cronledger.upkeep.first_start import set_up


@click.command(cls=Command)
@language_option
@pass_options
def init(options: GlobalOptions, language: str | None) -> None:
    """Set up the home, the store, a Project, its owner and its data folder.

    What exists is left as it is. With --scripts, the home remembers that folder, and makes it if
    need be. At a terminal, a new Project's language is asked for.
    """
    home = options.home_folder
    subject_id, is_new, scripts = set_up(setup_of(options))
    if language:
        _set_language(options, language)
    elif is_new:
        _choose_language(options)
    record = {
        "status": "created" if is_new else "existing",
        "home": str(home.path),
        "project": options.project_id,
        "user": subject_id,
        "scripts": str(scripts),
    }
    line = "{status}: Project {project}. You are {user}; the home is {home}.".format_map(record)
    print_result(record, line, f"The scripts go in {scripts}.", as_json=options.as_json)


def _choose_language(options: GlobalOptions) -> None:
    language, asks = language_of_locale(), is_at_a_terminal() and not options.as_json
    try:
        # English needs no setting, and so leaves the choice open for a panel's own.
        if asks or language != "en":
            _set_language(options, ask_language(language) if asks else language)
    except Refusal as refusal:
        if refusal.code != "database_role_missing":  # `init` itself needs only ql3_admin
            raise
        give_notice(f"warning: the language was not set. {refusal.sentence}")


def _set_language(options: GlobalOptions, language: str) -> None:
    with options.actor(Role.OPERATOR) as actor:
        set_settings(actor, {"language": language})
