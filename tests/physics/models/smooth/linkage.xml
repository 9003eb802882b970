<!-- Polynomial springs and dampers on every kind of joint and tendon, and slider-cranks. -->
<mujoco>
  <option gravity="0 0 -0.5"/>
  <default>
    <geom type="capsule" size="0.04 0.1" pos="0.02 0.01 -0.1" contype="0" conaffinity="0"/>
    <joint armature="0.01" stiffness="1 -0.5 0.3" damping="0.05 0.02 0.004"/>
  </default>
  <worldbody>
    <site name="bore" pos="0 0.1 1.3" euler="10 20 0"/>
    <body pos="0 0 1" euler="0 10 30">
      <joint type="ball"/>
      <geom/>
      <site name="guide" pos="0.05 0 0" euler="0 30 0"/>
      <body pos="0 0 -0.2">
        <joint name="elbow" axis="0 -1 0" springref="20"/>
        <joint name="reach" type="slide" stiffness="0 3 2"/>
        <geom/>
        <site name="pin" pos="0.1 0 -0.1"/>
      </body>
    </body>
    <body pos="1 0 1" euler="30 0 0">
      <joint type="free" damping="0.5 2 0.3"/>
      <geom/>
      <site name="nose" euler="40 0 10"/>
      <body pos="0.1 0 0"><joint damping="0 0.01"/><geom/></body>
    </body>
    <body pos="-1 0 1"><joint type="free" damping="0.5 2 0.3" armature="0"/><geom type="box" size="0.1 0.05 0.08" pos="0 0 0"/></body>
  </worldbody>
  <tendon>
    <fixed stiffness="1 2 1" damping="0.1 0.1 0.02" springlength="-0.2 0.3"><joint joint="elbow" coef="1"/><joint joint="reach" coef="0.5"/></fixed>
    <spatial stiffness="5 -4 3" damping="0.5 0.2" springlength="0 0.3"><site site="guide"/><site site="pin"/></spatial>
    <spatial stiffness="0 0 0.2" damping="0 0.03"><site site="nose"/><site site="pin"/></spatial>
  </tendon>
  <actuator>
    <position cranksite="pin" slidersite="guide" cranklength="1.5" kp="2" kv="0.5" gear="2"/>
    <velocity cranksite="pin" slidersite="bore" cranklength="0.0001" kv="0.2"/>
    <velocity cranksite="pin" slidersite="nose" cranklength="3" kv="0.3"/>
  </actuator>
</mujoco>
