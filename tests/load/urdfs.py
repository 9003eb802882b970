"""Writes small URDFs, and compiles them as an env does."""

from phyz_env._env.arguments import checked_edits
from phyz_env._load.load import compile_model, resolve_model

LIMIT = '<limit lower="-1" upper="1" effort="5" velocity="1"/>'


def inertial(mass=1.0, moments=(0.01, 0.01, 0.01), xyz="0 0 0", rpy="0 0 0"):
    tensor = 'ixx="{}" iyy="{}" izz="{}" ixy="0" ixz="0" iyz="0"'.format(*moments)
    return f'<inertial><origin xyz="{xyz}" rpy="{rpy}"/><mass value="{mass}"/><inertia {tensor}/></inertial>'


def collision(shape='<sphere radius="0.1"/>', xyz="0 0 0"):
    return f'<collision><origin xyz="{xyz}"/><geometry>{shape}</geometry></collision>'


def mesh(reference):
    return f'<mesh filename="{reference}"/>'


def link(name, *parts):
    return f'<link name="{name}">{"".join(parts)}</link>'


def joint(parent, child, kind="revolute", xyz="0 0 0", rpy="0 0 0", axis="0 1 0", limit=LIMIT):
    return f"""<joint name="to {child}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>
      <origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>{limit}</joint>"""


def urdf(*elements):
    return "\n".join(['<robot name="robot">', *elements, "</robot>"])


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def compiled(model, **keywords):
    edits = checked_edits(keywords)
    return compile_model(resolve_model(model, edits), edits)
