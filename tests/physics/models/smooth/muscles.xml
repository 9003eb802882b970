<!-- Muscles whose tendons pass round and through spheres and cylinders, on every kind of joint. -->
<mujoco>
  <default>
    <geom contype="0" conaffinity="0"/>
    <joint damping="0.05" armature="0.01"/>
  </default>
  <worldbody>
    <site name="origin" pos="-0.2 0.02 1.03"/>
    <site name="above" pos="0 0 1.1"/>
    <site name="below" pos="0.02 0 0.9"/>
    <geom name="post" type="cylinder" size="0.07 0.05" pos="0 0 1" euler="80 10 0"/>
    <body name="upper" pos="0 0 1">
      <joint name="shoulder" axis="0 -1 0.1"/>
      <geom name="head" size="0.09" pos="0.01 0 0"/>
      <geom name="ring" type="cylinder" size="0.04 0.01" pos="0.15 0 0.06" euler="0 80 10"/>
      <site name="in_ring" pos="0.15 0 0.06"/>
      <site name="crest" pos="0 0.12 0.05"/>
      <site name="middle" pos="0.12 0.03 -0.04"/>
      <site name="beside" pos="0.16 0.04 -0.04"/>
      <body name="lower" pos="0.3 0 0">
        <joint name="elbow" type="ball"/>
        <joint name="reach" type="slide" axis="1 0.2 0" stiffness="100"/>
        <geom name="knob" size="0.08" pos="0 0.01 0"/>
        <site name="in_knob" pos="0.01 0 0"/>
        <site name="tip" pos="0.2 0.02 0.03"/>
      </body>
    </body>
    <body name="load" pos="0.1 0.1 0.85" euler="20 0 30">
      <freejoint/>
      <geom name="drum" type="cylinder" size="0.1 0.05"/>
      <site name="eye" pos="0.15 0 0.05"/>
    </body>
    <body name="marker" pos="0.3 0 0.05">
      <joint type="slide"/>
      <geom size="0.05"/>
      <site name="wanderer" pos="0 0 0.95"/>
    </body>
  </worldbody>
  <tendon>
    <spatial name="over"><site site="origin"/><geom geom="post" sidesite="above"/><site site="tip"/></spatial>
    <spatial name="under" stiffness="20" damping="0.5"><site site="origin"/><geom geom="post" sidesite="below"/><site site="middle"/></spatial>
    <spatial name="either">
      <site site="origin"/><geom geom="head"/><site site="middle"/><site site="beside"/><geom geom="knob"/><site site="tip"/>
    </spatial>
    <spatial name="crested" range="0 0.7"><site site="origin"/><geom geom="head" sidesite="crest"/><site site="tip"/></spatial>
    <spatial name="threaded">
      <site site="origin"/><geom geom="ring" sidesite="in_ring"/><site site="tip"/>
      <pulley divisor="2"/>
      <site site="middle"/><geom geom="knob" sidesite="in_knob"/><site site="eye"/>
    </spatial>
    <spatial name="sling" stiffness="5"><site site="origin"/><geom geom="drum"/><site site="tip"/><site site="eye"/></spatial>
    <spatial name="fickle" damping="0.3"><site site="middle"/><geom geom="knob" sidesite="wanderer"/><site site="tip"/></spatial>
  </tendon>
  <actuator>
    <muscle tendon="over" lengthrange="0.5 0.8" force="30"/>
    <muscle tendon="under" lengthrange="0.3 0.45" scale="100" tausmooth="0.4"/>
    <muscle tendon="either" lengthrange="0.6 0.75" force="20" range="0.6 1.3" fvmax="1.5" forcerange="-15 0"/>
    <muscle tendon="crested" lengthrange="1 1.5" gear="2" force="10" lmin="0.7" lmax="1.2" vmax="4"/>
    <muscle tendon="threaded" lengthrange="0.8 1.2" force="15" timeconst="0.02 0.03"/>
    <muscle joint="reach" lengthrange="-0.2 0.2" scale="20"/>
    <general tendon="sling" dyntype="muscle" dynprm="0.01 0.04" actearly="true" gainprm="-5"/>
    <general tendon="over" gaintype="muscle" gainprm="0.75 1.05 8 1 0.5 1.6 1.5 1.3 1.2" lengthrange="0.5 0.8"/>
  </actuator>
</mujoco>
