<!-- Fixed tendons with springs, a slack band, dampers and motors, within a tree and between two. -->
<mujoco>
  <option timestep="0.004"/>
  <default>
    <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.03" contype="0" conaffinity="0"/>
    <joint axis="0 1 0"/>
  </default>
  <worldbody>
    <body>
      <joint name="upper" ref="20" damping="0.2" actuatorfrcrange="-0.5 1"/>
      <geom/>
      <body pos="0.3 0 0">
        <joint name="lower"/>
        <geom/>
      </body>
    </body>
    <body pos="0 1 0">
      <joint name="weight" type="slide" axis="0 0 1"/>
      <geom/>
    </body>
  </worldbody>
  <tendon>
    <fixed name="belt" stiffness="3" damping="0.1">
      <joint joint="upper" coef="0.7"/>
      <joint joint="lower" coef="-1.2"/>
    </fixed>
    <fixed name="rope" stiffness="200" damping="1" springlength="-0.05 0.08">
      <joint joint="upper" coef="0.1"/>
      <joint joint="weight" coef="1"/>
    </fixed>
  </tendon>
  <actuator>
    <motor tendon="belt" gear="1.5" ctrlrange="-1 1"/>
    <motor tendon="rope" gear="-8" forcerange="-0.5 0.5"/>
    <motor joint="upper"/>
  </actuator>
</mujoco>
