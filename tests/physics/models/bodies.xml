<!-- Two free trees that hit each other and a static post, with every pair of spheres and capsules. -->
<mujoco>
  <option timestep="0.004" gravity="0 0 0"/>
  <worldbody>
    <geom type="capsule" size="0.05 0.5" pos="0 0.3 0" euler="10 0 0"/>
    <body pos="-0.3 0 0" euler="20 50 0">
      <freejoint/>
      <geom type="sphere" size="0.07" pos="0.1 0 0" friction="0.5" margin="0.004"/>
      <geom type="capsule" size="0.04 0.15" condim="1"/>
    </body>
    <body pos="0.3 0 0" euler="70 0 10">
      <freejoint/>
      <geom type="sphere" size="0.05" pos="0 0.1 0" solref="0.04 0.7"/>
      <geom type="capsule" size="0.05 0.1" condim="1"/>
    </body>
  </worldbody>
  <keyframe>
    <key qvel="1 0.3 0 3 -2 1  -1 0.4 0 0 4 -3"/>
  </keyframe>
</mujoco>
