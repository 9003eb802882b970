<!-- A free cylinder against a static sphere and a swinging capsule. -->
<mujoco>
  <option timestep="0.004" gravity="0 0 0"/>
  <worldbody>
    <geom type="sphere" size="0.1" pos="-0.3 0 0" friction="0.6"/>
    <body euler="20 50 0">
      <freejoint/>
      <geom type="cylinder" size="0.08 0.1" friction="0.5"/>
    </body>
    <body pos="0.3 0 0.2">
      <joint name="bat" axis="0 1 0" stiffness="2" damping="0.1"/>
      <geom type="capsule" fromto="0 0 0 0 0 -0.3" size="0.04" friction="0.5"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="bat"/>
  </actuator>
  <keyframe>
    <key qvel="1 0 0 3 -2 1 0"/>
    <key qvel="-1 0.1 0 -1 2 4 0"/>
  </keyframe>
</mujoco>
