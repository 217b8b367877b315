"""The preset's rules about databases: statements that drop data, and frameworks' commands that empty them."""

import re

from bus_middleware.validators.shell.command import Command, ProgramOptions, names
from bus_middleware.validators.shell.objection import Objection

DATA = Objection("drop-data", "destroys stored data", "Leave that to the user.")
MAYBE_DATA = DATA._replace(fault="destroys data, unless the database is a throwaway", certain=False)

_CLIENTS = names("psql mysql mariadb sqlcmd clickhouse-client mongosh mongo cockroach wrangler heroku turso bq pscale")
_STATEMENT = r"(?i)(?:^|[;\n=])[ \t]{0,80}+"
_DROPS = {
    DATA: re.compile(rf"{_STATEMENT}drop\s++(?:database|schema)|\.dropDatabase\("),
    MAYBE_DATA: re.compile(rf'{_STATEMENT}(?:drop\s++table|truncate\s|delete\s++from\s++[\w."]++\s*+(?:;|$))'),
}
_FRAMEWORKS = names(
    "manage.py django-admin django flask alembic rails rake hanami artisan sail console symfony doctrine wp drush mix"
    " sequelize sequelize-cli typeorm knex mikro-orm ace prisma supabase flyway liquibase dotnet diesel sqlx dbmate"
    " goose migrate npm pnpm yarn bun make just task cargo mvn mvnw gradle gradlew"
)
_TASK_RUNNERS = names("npm pnpm yarn bun make just task")
_WIPES = re.compile(
    r"\b(?:db|database|schema|ecto|migrate|migration|sql) (?:migrate |schema |seed )?"
    r"(?:drop|reset|wipe|purge|fresh|refresh|clean|nuke|truncate|replant|undo all|rollback all)\b"
    r"|\b(?:reset|drop|wipe|nuke) (?:db|database)\b|\bdb schema load\b|\bfixtures load\b(?!.* append)"
    r"|\bdowngrade base\b|\bdatabase update 0\b"
)
_OWN_WIPES = {
    **dict.fromkeys(names("manage.py django-admin django"), r"^(?:flush|reset schema)\b|^migrate \S.* zero\b"),
    "flyway": r"\bclean\b",
    **dict.fromkeys(names("mvn mvnw gradle gradlew"), r"\bflyway ?clean\b|\bliquibase drop ?all\b"),
    "liquibase": r"\bdrop ?all\b",
    "dbmate": r"\bdrop\b",
    "goose": r"\breset$",
    "migrate": r"\b(?:drop|down all)\b",
}


def judge_database(command: Command) -> Objection | None:
    program = command.program
    if program in _CLIENTS:
        texts = [*command.args, command.stdin or ""]
        return next((objection for objection, drop in _DROPS.items() if any(map(drop.search, texts))), None)
    if program not in _FRAMEWORKS:
        return None
    args = command.args[:20]
    if program in _TASK_RUNNERS:  # only the name of the task, since the rest may be a test's name or a package
        operands = ProgramOptions(args, "-C -F -f -w --filter --prefix --workspace").operands
        args = operands[operands[:1] == ["run"] :][:1]
    elif {"test", "generate", "g"}.intersection(args[:1]):
        return None
    words = " ".join(re.findall(r"[a-z0-9]+", " ".join(arg[:100] for arg in args if " " not in arg).lower()))
    wipes = _WIPES.search(words) or (program in _OWN_WIPES and re.search(_OWN_WIPES[program], words))
    return MAYBE_DATA if wipes else None
