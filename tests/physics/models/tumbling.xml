<!-- Two free bodies spinning fast under RK4, one aligned with its inertia by the compiler. -->
<mujoco>
  <option timestep="0.01" integrator="RK4"/>
  <default>
    <geom type="box" size="0.2 0.1 0.05" pos="0.1 0.05 0" euler="10 20 30" contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body pos="0 0 1">
      <freejoint/>
      <geom/>
    </body>
    <body pos="1 0 1">
      <freejoint align="true"/>
      <geom/>
    </body>
  </worldbody>
  <keyframe>
    <key qvel="1 2 3 4 15 -6  -1 0 5 12 3 9"/>
  </keyframe>
</mujoco>
