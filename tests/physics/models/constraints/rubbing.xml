<!-- Friction loss and limits on every kind of joint and tendon, and direct solref. -->
<mujoco>
  <option timestep="0.004"/>
  <default>
    <geom contype="0" conaffinity="0" type="capsule" size="0.03"/>
    <joint armature="0.01" damping="0.02"/>
  </default>
  <worldbody>
    <site name="post" pos="0.2 0.1 1.1"/>
    <body pos="0 0 1">
      <joint name="yaw" axis="0.2 0 -1" frictionloss="0.4" range="-30 30" solreflimit="-3000 -90"/>
      <joint name="lift" type="slide" axis="0 0 1" frictionloss="6" stiffness="200" solreffriction="0.03 1"/>
      <geom fromto="0 0 0 0.2 0 0"/>
      <body pos="0.2 0 0" euler="10 20 0">
        <joint name="ball" type="ball" range="0 35" margin="0.02" frictionloss="0.03"/>
        <geom fromto="0 0 0 0.2 0 0"/>
        <body pos="0.2 0 0">
          <joint name="wrist" axis="0 1 0" frictionloss="0.1" solimpfriction="0.8 0.95 0.001"/>
          <geom fromto="0 0 0 0.1 0 0"/>
          <site name="tip" pos="0.1 0 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <tendon>
    <fixed range="-0.3 0.4" frictionloss="0.45"><joint joint="yaw" coef="0.5"/><joint joint="wrist" coef="-1"/></fixed>
    <spatial name="cord" range="0.2 0.36" margin="0.005" stiffness="5" damping="0.3" frictionloss="0.2">
      <site site="post"/><site site="tip"/>
    </spatial>
  </tendon>
  <actuator>
    <motor joint="yaw" gear="2"/>
    <motor joint="lift" gear="15"/>
    <motor joint="wrist" gear="0.5"/>
    <motor tendon="cord" gear="2"/>
  </actuator>
</mujoco>
