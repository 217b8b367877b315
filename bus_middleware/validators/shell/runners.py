"""The command that a package manager runs for a project, or that a loader runs with its variables."""

import re

from bus_middleware.validators.shell.command import Command, ProgramOptions, names

PROJECT_RUNNERS = names("uv poetry pipenv pdm hatch pipx conda micromamba bundle pnpm npm yarn")
LOADERS = names("dotenv dotenvx env-cmd doppler op aws-vault infisical chamber railway direnv mise sops")

_PACKAGE_PROGRAMS = names(
    "prisma drizzle-kit rimraf wrangler vercel supabase firebase sequelize typeorm knex cdk netlify dotenv dotenvx"
    " cross-env"
)  # `yarn prisma` runs one; any other name may be a script
_PROGRAM_OF_PACKAGE = {
    "firebase-tools": "firebase",
    "netlify-cli": "netlify",
    "aws-cdk": "cdk",
    "@railway/cli": "railway",
    "dotenv-cli": "dotenv",
}
_OPTIONS = "-n -p --name --prefix --python --with --from --spec --project --directory --extra --group --package"
_OWN_OPTIONS = {"pnpm": "-C -F --dir --filter", "npm": "-w --workspace", "yarn": "--cwd", "poetry": "-C"}


def from_package(words: list[str]) -> list[str]:
    """With the program in place of the package that has it, and of its version."""
    package = re.sub(r"(?<=\w)@[\w.^~-]+$", "", words[0][:999])
    return [_PROGRAM_OF_PACKAGE.get(package, package), *words[1:]]


def run_by_project_runner(command: Command) -> list[str]:
    valued = f"{_OPTIONS} --env-file {_OWN_OPTIONS.get(command.program, '')}"
    words = ProgramOptions(command.args, valued, leading=True).operands
    words = words[2:] if words[:1] == ["workspace"] else words[words[:1] == ["tool"] :]
    runs_scripts = command.program in ("npm", "pnpm", "yarn")
    if words[:1] in (["exec"], ["dlx"], ["x"]) or (words[:1] == ["run"] and not runs_scripts):
        words = ProgramOptions(words[1:], valued, leading=True).operands
        return words and from_package(words)
    words = [word for word in words[words[:1] == ["run"] :] if word != "--"]
    return words if _PACKAGE_PROGRAMS.intersection(words[:1]) else []


def run_by_loader(command: Command) -> list[str]:
    program, args = command.program, command.args
    if "--" in args:
        return args[args.index("--") + 1 :]
    valued = "-e -f -s -c -p --file --env-file --environment --service --config --project"
    words = ProgramOptions(args, valued, leading=True).operands
    if words[:1] in (["run"], ["exec"]):
        return ProgramOptions(words[1:], valued, leading=True).operands[words[0] == "exec" :]  # after its profile
    return words if program in ("dotenv", "env-cmd") else []
