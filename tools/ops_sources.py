"""Lists the sources of extras/ops in ops.c, the one file of that extra that a vendor compiles."""

from generated import ROOT, update


def main() -> None:
    folder = ROOT / "extras/ops"
    sources = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/**/*.c"))
    update("extras/ops/ops.c", "sources", [f'#include "{source}"' for source in sources])


if __name__ == "__main__":
    main()
