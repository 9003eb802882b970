<!-- An arm with each kind of joint, and a ball that rests on the floor. -->
<mujoco>
  <option timestep="0.004"/>
  <default>
    <geom contype="0" conaffinity="0"/>
    <joint damping="0.05" armature="0.01"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="3 3 0.1" contype="1"/>
    <body name="goal" mocap="true" pos="0.3 0 1"><site name="goal" pos="0 0 0.1"/></body>
    <body name="upper" pos="0 0 1" euler="10 0 20">
      <joint name="shoulder" axis="0 -1 0"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.03"/>
      <body name="lower" pos="0.3 0 0">
        <joint name="reach" type="slide" axis="1 0.2 0" stiffness="50"/>
        <geom type="capsule" fromto="0 0 0 0.2 0.1 0" size="0.03"/>
        <body name="hand" pos="0.2 0.1 0">
          <joint type="ball"/>
          <geom type="box" size="0.05 0.03 0.02" pos="0.05 0 0"/>
          <site name="tip" pos="0.1 0 0" euler="0 30 0"/>
        </body>
      </body>
    </body>
    <body name="ball" pos="1 0 0.099">
      <freejoint/>
      <geom name="ball" size="0.1" pos="0.01 0 0" conaffinity="1"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder" gear="5"/>
    <position joint="reach" kp="20" kv="1"/>
  </actuator>
  <sensor>
    <gyro name="spin" site="tip"/>
    <framepos name="place" objtype="site" objname="tip"/>
    <accelerometer name="shake" site="tip"/>
  </sensor>
</mujoco>
