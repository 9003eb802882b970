<!-- A free body with a flap, in a dense and viscous wind. -->
<mujoco>
  <option timestep="0.004" density="80" viscosity="0.3" wind="1 -2 0.5"/>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body pos="0 0 1" euler="20 30 40">
      <joint type="free" damping="0.05" armature="0.02"/>
      <geom type="box" size="0.2 0.1 0.03" pos="0.05 0 0.02" euler="10 0 20"/>
      <body pos="0 0.2 0">
        <geom type="cylinder" size="0.05 0.02"/>
      </body>
      <body pos="-0.2 0 0"/>
      <body pos="0.3 0 0">
        <joint name="flap" axis="0 1 0.3" stiffness="1"/>
        <geom type="box" size="0.1 0.08 0.01" pos="0.1 0 0"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="flap"/>
  </actuator>
</mujoco>
