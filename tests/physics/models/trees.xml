<!-- Five trees: on a hinge, on a chain of slides, on a slide that branches, and two under one static body. -->
<mujoco>
  <option timestep="0.005" integrator="RK4" gravity="0 0 -1"/>
  <default>
    <geom type="capsule" fromto="0 0 0 0.2 0.05 -0.1" size="0.03" contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <body pos="1 0 1">
      <joint name="swing" axis="0 1 0"/>
      <geom/>
    </body>
    <body pos="0 2 1" euler="0 0 40">
      <joint name="x" type="slide" axis="-1 0 0" ref="0.5"/>
      <joint type="slide" axis="0 1 1" ref="-2"/>
      <joint axis="1 1 0"/>
      <geom/>
    </body>
    <body pos="-1 0 1">
      <joint name="rail" type="slide" axis="0 1 0"/>
      <geom/>
      <body pos="0.3 0 0">
        <joint type="slide" axis="1 0 0"/>
        <geom/>
      </body>
      <body pos="-0.3 0 0">
        <joint axis="1 0 0"/>
        <geom/>
      </body>
    </body>
    <body pos="0 -2 1" euler="30 0 0">
      <geom/>
      <body pos="0.5 0 0">
        <joint axis="0 1 0"/>
        <geom/>
      </body>
      <body pos="-0.5 0 0">
        <joint type="slide" axis="1 0 0.2"/>
        <geom/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="swing"/>
    <motor joint="x" gear="5"/>
    <motor joint="rail" gear="5"/>
  </actuator>
</mujoco>
