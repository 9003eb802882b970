<!-- A mocap paddle that touches the floor and is pinned to it, but feels neither, and a ball, which a filtered thruster pushes. -->
<mujoco>
  <option integrator="implicitfast"/>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body name="paddle" mocap="true" pos="0 0 0.09">
      <geom type="capsule" size="0.1" fromto="-0.3 0 0 0.3 0 0"/>
    </body>
    <body name="ball" pos="0.1 0.195 0.099">
      <freejoint/>
      <geom size="0.1"/>
      <site name="nozzle"/>
    </body>
  </worldbody>
  <equality>
    <connect body1="paddle" anchor="0 0 0"/>
  </equality>
  <actuator>
    <general site="nozzle" gear="0 -30 0 0 0 1" dyntype="filterexact" dynprm="0.02"/>
  </actuator>
  <keyframe>
    <key name="aside" act="0.5" mpos="0.05 0 0.08" mquat="1 0 0 0.02"/>
  </keyframe>
</mujoco>
