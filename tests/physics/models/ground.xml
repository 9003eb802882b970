<!-- A sphere, a capsule and a cylinder in one body, on a slope and against a wall, all with their own parameters. -->
<mujoco>
  <option timestep="0.004"/>
  <worldbody>
    <geom type="plane" size="0 0 1" euler="8 -5 30" friction="0.4" margin="0.002" solref="0.03 0.8"/>
    <body pos="-0.3 0 0" zaxis="1 0 0">
      <geom type="plane" size="0 0 1" condim="1" friction="0.1"/>
    </body>
    <body pos="0 0 0.3" euler="20 50 0">
      <freejoint/>
      <geom type="sphere" size="0.06" pos="0.15 0 0" friction="1.3" solimp="0.7 0.9 0.01 0.3 3"/>
      <geom type="capsule" size="0.04 0.12" pos="-0.1 0 0" euler="40 0 0" condim="1" margin="0.005"/>
      <geom type="cylinder" size="0.08 0.03" pos="0 0.12 0" euler="70 20 0" friction="0.2"/>
    </body>
  </worldbody>
  <keyframe>
    <key qvel="-2 0 0 3 -5 2"/>
    <key qvel="0 1 0 -8 2 4"/>
  </keyframe>
</mujoco>
