<!-- Tendons with armature: along one branch, across two, and on a lone body. A limit takes the solver through its search. -->
<mujoco>
  <default>
    <geom type="capsule" size="0.04 0.1" pos="0.02 0.01 -0.1" contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <site name="hook" pos="0.2 0.1 1.4"/>
    <body pos="0 0 1" euler="0 10 0">
      <joint name="shoulder" axis="0 -1 0" damping="0.1" frictionloss="0.3"/>
      <geom/>
      <site name="upper" pos="0.1 0 0"/>
      <body pos="0 0 -0.2">
        <joint name="elbow" axis="1 0 0" range="-30 30" frictionloss="0.1"/>
        <joint type="slide" stiffness="200"/>
        <geom/>
        <site name="hand" pos="0.05 0.1 -0.2"/>
      </body>
      <body pos="0.2 0 -0.2"><joint name="thumb" axis="0 1 0"/><geom/></body>
    </body>
    <body pos="0.6 0 1" euler="30 0 0"><freejoint/><geom pos="0 0 0"/><site name="eye" pos="0.05 0 0.1"/></body>
  </worldbody>
  <tendon>
    <fixed name="belt"><joint joint="shoulder" coef="0.5"/><joint joint="elbow" coef="-1"/></fixed>
    <fixed armature="0.01"><joint joint="elbow" coef="1"/><joint joint="thumb" coef="0.7"/></fixed>
    <spatial armature="2" stiffness="20">
      <site site="hook"/><site site="hand"/><pulley divisor="2"/><site site="upper"/><site site="hand"/>
    </spatial>
    <spatial armature="0.5" stiffness="50" damping="1"><site site="hook"/><site site="eye"/></spatial>
  </tendon>
  <actuator><motor tendon="belt" gear="2" armature="0.01"/></actuator>
</mujoco>
