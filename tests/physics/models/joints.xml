<!-- Several joints on one body, with slanted axes, anchors off the origin, ref, and a welded body in between. -->
<mujoco>
  <option timestep="0.004" gravity="0.5 -1 -9"/>
  <default>
    <geom contype="0" conaffinity="0"/>
    <joint armature="0.01" damping="0.1"/>
  </default>
  <worldbody>
    <body pos="0.3 -0.2 1" euler="10 20 30">
      <body pos="0.1 0 0" euler="0 15 0">
        <joint name="lift" type="slide" axis="1 2 -3" ref="0.2" stiffness="300" springref="0.1"/>
        <joint name="turn" axis="0 -1 0" pos="0.05 0 0.1" ref="25"/>
        <joint name="tilt" axis="1 0 1" pos="0 0.1 0" ref="-40" stiffness="2" springref="10"/>
        <geom type="box" size="0.1 0.07 0.04" pos="0.05 0.02 0" euler="5 10 15"/>
        <body pos="0.2 0 0" quat="1 2 3 4">
          <geom type="ellipsoid" size="0.03 0.05 0.08"/>
          <site pos="0.1 0.2 0.3"/>
          <body pos="0 0.1 0">
            <joint name="reach" type="slide" axis="0 0 -1" pos="1 1 1" ref="-0.1" stiffness="80" springref="-0.1"/>
            <inertial pos="0.02 0.03 0" mass="0.7" fullinertia="0.01 0.012 0.014 0.001 -0.002 0.003"/>
            <site pos="0 0.1 0"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="lift" gear="-20" ctrlrange="-1 2"/>
    <motor joint="turn" gear="2"/>
    <general jointinparent="reach" gainprm="6" forcerange="-2 4"/>
  </actuator>
</mujoco>
