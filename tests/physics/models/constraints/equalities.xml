<!-- Each kind of equality, by bodies and by sites, and one that is not active. -->
<mujoco>
  <option timestep="0.004"/>
  <default>
    <geom contype="0" conaffinity="0" type="capsule" size="0.03"/>
    <joint armature="0.01" damping="0.02"/>
  </default>
  <worldbody>
    <site name="hook" pos="0 0.5 1" euler="0 20 0"/>
    <site name="nail"/>
    <body name="crank" pos="0 0 1">
      <joint name="crank" axis="0 1 0"/>
      <geom fromto="0 0 0 0.1 0 0"/>
      <body name="rod" pos="0.1 0 0">
        <joint name="rod" axis="0 1 0"/>
        <geom fromto="0 0 0 0.3 0 0.1"/>
      </body>
    </body>
    <body name="piston" pos="0.4 0 1.1">
      <joint name="piston" type="slide" axis="1 0 0"/>
      <geom fromto="0 0 0 0.1 0 0"/>
      <body name="flag" pos="0.1 0 0">
        <joint name="flag" axis="1 0 1" ref="10"/>
        <geom fromto="0 0 0 0 0.1 0"/>
      </body>
    </body>
    <body name="load" pos="0.5 0.2 1.1" euler="150 30 0">
      <freejoint/>
      <geom fromto="0 0 0 0.05 0 0"/>
    </body>
    <body pos="0 0.5 1">
      <joint name="swing" type="ball" pos="0 0 0.1"/>
      <geom fromto="0 0 0 0.1 0 0"/>
      <site name="eye" euler="0 25 0"/>
      <body pos="0.1 0 0"><joint name="follower" axis="0 0 1"/><geom fromto="0 0 0 0.1 0 0"/></body>
    </body>
    <body name="marker" mocap="true" pos="1 0 1" euler="20 0 40"/>
    <body name="towed" pos="1.1 0 1"><freejoint/><geom fromto="0 0 0 0 0.05 0"/></body>
  </worldbody>
  <tendon>
    <fixed name="first"><joint joint="crank" coef="0.5"/><joint joint="rod" coef="0.2"/></fixed>
    <fixed name="second"><joint joint="follower" coef="1"/></fixed>
    <spatial name="immovable" range="0 0.1"><site site="hook"/><site site="nail"/></spatial>
  </tendon>
  <equality>
    <connect body1="rod" body2="piston" anchor="0.3 0 0.1"/>
    <weld body1="load" body2="flag" anchor="0.01 0.02 0" torquescale="0.3" solimp="0.8 0.95 0.01"/>
    <weld site1="hook" site2="eye" solref="-400 -20"/>
    <joint joint1="flag" joint2="piston" polycoef="0.01 2 3 -4 5"/>
    <tendon tendon1="second" tendon2="first" polycoef="0 -1 0.2 0 0" solref="0.04 0.8"/>
    <weld body1="marker" body2="towed"/>
    <joint joint1="crank" active="false"/>
  </equality>
  <actuator>
    <motor joint="crank" gear="2"/>
    <motor joint="follower" gear="0.5"/>
  </actuator>
</mujoco>
