<!-- Ball joints in each place that a tree can have one, springs, strings, and every kind of actuator. -->
<mujoco>
  <option integrator="implicitfast" density="30" viscosity="0.2" wind="1 0 0.5"/>
  <default>
    <geom type="capsule" size="0.04 0.1" pos="0.02 0.01 -0.1" contype="0" conaffinity="0"/>
    <joint damping="0.05" armature="0.01"/>
  </default>
  <worldbody>
    <body name="handle" mocap="true" pos="0.3 0.1 2" euler="0 20 0">
      <site name="hook" pos="0.1 0 0"/>
      <body name="bead" pos="0 0.1 0"><joint type="slide" axis="1 1 0" stiffness="9"/><geom/></body>
    </body>
    <body name="arm" pos="0 0 1.5" euler="10 20 30">
      <joint name="shoulder" type="ball" pos="0.02 0 0.05" stiffness="2"/>
      <geom/>
      <site name="upper" pos="0.05 0 -0.1" euler="20 0 50"/>
      <body name="forearm" pos="0 0.03 -0.25" euler="0 40 0" gravcomp="0.5">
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
      <body name="wing" pos="0.1 0 0" gravcomp="1">
        <joint name="flap" axis="1 0 0" actuatorgravcomp="true" actuatorfrcrange="-1.5 1"/>
        <geom/>
      </body>
      <body name="tail" pos="0 0 -0.25">
        <joint name="swivel" type="ball"/>
        <geom/>
        <site name="tip" pos="0.03 0 -0.2"/>
      </body>
    </body>
    <body name="brick" pos="1 1 1" gravcomp="1.2">
      <joint name="toss" type="free"/>
      <geom type="box" size="0.03 0.06 0.12"/>
      <body pos="0.1 0 0" euler="0 30 0"><geom/></body>
    </body>
    <body name="top" pos="-1 1 1"><freejoint/><geom type="box" size="0.03 0.06 0.12" pos="0 0 0"/></body>
    <body name="stage" pos="-1 0 1">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="z" type="slide"/>
      <geom type="sphere" pos="0 0 0"/>
      <site name="table"/>
    </body>
  </worldbody>
  <tendon>
    <spatial name="string" stiffness="20" damping="0.5" springlength="0.5 1.5">
      <site site="hook"/><site site="upper"/><site site="cuff"/><site site="hand"/>
      <pulley divisor="2"/>
      <site site="hand"/><site site="nose"/>
    </spatial>
    <spatial name="sinew" stiffness="5" damping="0.2"><site site="tip"/><site site="nose"/></spatial>
    <spatial name="cable" stiffness="30" damping="4" springlength="0 0.6"><site site="upper"/><site site="hand"/></spatial>
    <fixed name="link" stiffness="1" damping="0.1" actuatorfrcrange="-2 1"><joint joint="elbow" coef="0.5"/><joint joint="reach" coef="-2"/></fixed>
    <fixed name="span" damping="0.3"><joint joint="elbow" coef="1"/><joint joint="flap" coef="0.5"/></fixed>
    <fixed name="table" damping="4"><joint joint="x" coef="1"/><joint joint="z" coef="2"/></fixed>
  </tendon>
  <actuator>
    <position joint="elbow" kp="3" kv="0.2" ctrlrange="-1 1" forcerange="-4 3"/>
    <velocity joint="reach" kv="2" gear="-2" group="1" forcerange="1 9"/>
    <general joint="flap" gaintype="affine" gainprm="1 0.1 -0.1" biastype="affine" biasprm="0.2 -1 -0.3" ctrlrange="0 1"/>
    <intvelocity joint="shoulder" gear="0.1 0.2 0.05" kp="5" kv="2" actrange="-3 0.5"/>
    <position jointinparent="swivel" gear="0 0.1 0.1" kp="4" kv="1" timeconst="0.05"/>
    <motor jointinparent="flight" gear="1 0 2 0.1 0.2 0"/>
    <velocity joint="toss" gear="1 0 0.5 0 0.1 0.1"/>
    <position tendon="link" kp="2" kv="0.5" timeconst="0.02" forcerange="-9 0.5" group="2"/>
    <velocity tendon="link" kv="0.1"/>
    <velocity tendon="span" kv="0.4"/>
    <general tendon="sinew" dyntype="filter" dynprm="0.01" actearly="true" actrange="-0.5 0.5" gaintype="affine" gainprm="2 0 -1"/>
    <general site="hand" gear="1 0 1 0 0.1 0" dyntype="integrator" biastype="affine" biasprm="0 0 -0.5" group="1"/>
    <position site="hand" refsite="upper" gear="1 0.5 0 0 0.1 0" kp="3" kv="1"/>
    <position site="tip" refsite="upper" gear="0 0 0 0.1 0.2 0.3" kp="3" kv="1"/>
    <velocity site="table" refsite="upper" gear="0 0 0 1 0 0" kv="0.1"/>
    <position site="hook" refsite="nose" gear="0 1 1 0 0 0" kp="2" kv="1"/>
  </actuator>
  <keyframe>
    <key name="tense" act="0.4 0 -0.3 0.2 0.1" ctrl="0.5 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0"/>
  </keyframe>
</mujoco>
