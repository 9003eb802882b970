<!-- Ball joints in each place that a tree can have one, springs on them and on a free joint, and strings. -->
<mujoco>
  <default>
    <geom type="capsule" size="0.04 0.1" pos="0.02 0.01 -0.1" contype="0" conaffinity="0"/>
    <joint damping="0.05" armature="0.01"/>
  </default>
  <worldbody>
    <site name="hook" pos="0.3 0.1 2"/>
    <body name="arm" pos="0 0 1.5" euler="10 20 30">
      <joint name="shoulder" type="ball" pos="0.02 0 0.05" stiffness="2"/>
      <geom/>
      <site name="upper" pos="0.05 0 -0.1" euler="20 0 50"/>
      <body name="forearm" pos="0 0.03 -0.25" euler="0 40 0">
        <joint name="elbow" axis="0 -1 0.2"/>
        <joint name="wrist" type="ball" pos="0 0.02 0" stiffness="0.5"/>
        <joint name="reach" type="slide" axis="0.1 0 1" stiffness="200"/>
        <geom/>
        <site name="hand" pos="0 0.04 -0.2" euler="0 30 10"/>
        <site name="cuff" pos="0.04 0 -0.1"/>
      </body>
    </body>
    <body name="kite" pos="0.6 0 1.2" euler="40 0 10">
      <joint name="flight" type="free" stiffness="3"/>
      <geom/>
      <site name="nose" pos="0 0 0.1" euler="-30 10 0"/>
      <body name="tail" pos="0 0 -0.25">
        <joint name="swivel" type="ball"/>
        <geom/>
        <site name="tip" pos="0.03 0 -0.2"/>
      </body>
    </body>
  </worldbody>
  <tendon>
    <spatial name="string" stiffness="20" damping="0.5" springlength="0.5 1.5">
      <site site="hook"/><site site="upper"/><site site="cuff"/><site site="hand"/>
      <pulley divisor="2"/>
      <site site="hand"/><site site="nose"/>
    </spatial>
    <spatial name="sinew" stiffness="5" damping="0.2"><site site="tip"/><site site="nose"/></spatial>
    <fixed name="link" stiffness="1" damping="0.1"><joint joint="elbow" coef="0.5"/><joint joint="reach" coef="-2"/></fixed>
  </tendon>
</mujoco>
