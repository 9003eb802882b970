<!-- Ropes with capstan friction: at sites, on a drum that turns and on a ball, and through a ring. -->
<mujoco>
  <default>
    <geom contype="0" conaffinity="0"/>
    <joint damping="0.1"/>
  </default>
  <worldbody>
    <site name="eye" pos="0.5 0.1 1.1"/>
    <site name="over" pos="0 0 1.3"/>
    <geom name="ring" size="0.05" pos="0.3 0.5 1"/>
    <site name="in_ring" pos="0.3 0.5 1"/>
    <body pos="0 0 1">
      <joint axis="0 1 0"/>
      <geom name="drum" type="cylinder" size="0.1 0.05" euler="90 0 0"/>
    </body>
    <body pos="-0.1 0.05 0.4">
      <joint type="slide"/>
      <geom size="0.06"/>
      <site name="left"/>
    </body>
    <body pos="0.3 0 0.6">
      <joint axis="0 -1 0"/>
      <geom name="ball" size="0.08" pos="0.02 0 0"/>
      <site name="under" pos="0 0 -0.2"/>
      <site name="lever" pos="0.1 0.2 0"/>
    </body>
    <body pos="0.7 0 0.5"><freejoint/><geom size="0.07"/><site name="right" pos="0 0.02 0.05"/></body>
  </worldbody>
  <tendon>
    <spatial name="long" stiffness="30" damping="1" springlength="0 2">
      <site site="left"/>
      <geom geom="drum" sidesite="over" capstan="0.6"/>
      <site site="lever" capstan="0.2"/>
      <site site="eye" capstan="0.5"/>
      <geom geom="ball" capstan="0.4"/>
      <site site="under"/>
      <site site="right"/>
    </spatial>
    <spatial name="driven" tensionref="first">
      <site site="left"/>
      <geom geom="ring" sidesite="in_ring" capstan="0.3"/>
      <site site="eye" capstan="0.8"/>
      <site site="right"/>
    </spatial>
    <spatial stiffness="10" springlength="0.2" tensionref="last" solimpfriction="0.99 0.99 0.001">
      <site site="right"/><site site="over" capstan="1"/><site site="lever"/>
    </spatial>
  </tendon>
  <actuator><motor tendon="driven" gear="-10"/></actuator>
</mujoco>
