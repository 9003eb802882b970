<!-- Geoms of every shape under the ellipsoid fluid model, on a tree and on two lone bodies, beside a body without it. -->
<mujoco>
  <option density="200" viscosity="0.05" wind="1 -0.5 0.3"/>
  <default>
    <geom contype="0" conaffinity="0" fluidshape="ellipsoid"/>
  </default>
  <worldbody>
    <body pos="0 0 1" euler="20 30 40">
      <freejoint/>
      <geom type="capsule" size="0.05 0.1" pos="0.02 0 0.03" euler="0 70 0"/>
      <geom size="0.04" pos="0.2 0 0"/>
      <geom size="0.06" pos="-0.2 0 0" fluidshape="none"/>
      <body pos="0 0.2 0">
        <joint axis="1 0 0.2" stiffness="1" armature="0.001"/>
        <geom type="box" size="0.1 0.08 0.01" pos="0 0.08 0" fluidcoef="0.7 0.2 1.2 2 0.6"/>
      </body>
      <body pos="0 -0.2 0">
        <joint type="ball" armature="0.001"/>
        <geom type="cylinder" size="0.05 0.02" pos="0 -0.05 0"/>
        <body pos="0 -0.1 0"><geom type="box" size="0.03 0.04 0.02" fluidshape="none"/></body>
      </body>
    </body>
    <body pos="1 0 1"><freejoint/><geom type="ellipsoid" size="0.1 0.06 0.03"/></body>
    <body pos="2 0 1"><freejoint/><geom type="ellipsoid" size="0.04 0.1 0.06" pos="0.05 0 0" euler="10 0 30"/></body>
  </worldbody>
</mujoco>
