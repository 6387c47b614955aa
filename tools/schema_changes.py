"""schema_changes.py OLD_PYTHON [OPERATOR...]: what an upgrade of `onnx` changes in its schemas.

OLD_PYTHON is an interpreter that has the old package, and this one has the new. An operator can
change within an existing opset, so every schema's text is compared. A new version of an operator
is compared with the version before it.
"""

import difflib
import json
import subprocess
import sys

import onnx

# An operator's full name, to each of its versions, to the lines of that schema.
Schemas = dict[str, dict[str, list[str]]]


def schema_lines(schema: onnx.defs.OpSchema) -> list[str]:
    lines = [line.strip() for line in (schema.doc or "").splitlines() if line.strip()]
    if schema.deprecated:
        lines.append("deprecated")
    for name, attribute in sorted(schema.attributes.items()):
        default = " ".join(str(attribute.default_value).split())
        lines.append(f"attribute {name}: {attribute.type}, required={attribute.required} {default}")
        lines.append(f"attribute {name}: {attribute.description}")
    for role, values in ("input", schema.inputs), ("output", schema.outputs):
        for value in values:
            lines.append(f"{role} {value.name}: {value.type_str}, {value.option}")
            lines.append(f"{role} {value.name}: {value.description}")
    for constraint in schema.type_constraints:
        allowed = sorted(constraint.allowed_type_strs)
        lines += [f"type {constraint.type_param_str}: {name}" for name in allowed]
    return lines


def installed_schemas() -> Schemas:
    schemas: Schemas = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        name = f"{schema.domain}.{schema.name}".lstrip(".")
        schemas.setdefault(name, {})[str(schema.since_version)] = schema_lines(schema)
    return schemas


def print_changes(name: str, old: dict[str, list[str]], new: dict[str, list[str]]) -> None:
    previous: list[str] = []
    for version in sorted(old | new, key=int):
        before = old.get(version, previous)
        after = new.get(version, [])
        if version not in old:
            print(f"== {name}-{version} is new")
        elif before != after:
            print(f"== {name}-{version} changed within its opset")
        difference = list(difflib.unified_diff(before, after, n=0, lineterm=""))
        for line in difference[2:]:
            if not line.startswith("@@"):
                print(line)
        previous = after


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--dump":
        json.dump(installed_schemas(), sys.stdout)
        return
    old: Schemas = json.loads(subprocess.check_output([sys.argv[1], __file__, "--dump"]))
    new = installed_schemas()
    for name in sys.argv[2:] or sorted(old | new):
        print_changes(name, old.get(name, {}), new.get(name, {}))


if __name__ == "__main__":
    main()
