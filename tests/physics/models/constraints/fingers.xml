<!-- Two light fingers that pinch each other, with contacts as stiff as those of robot hands. -->
<mujoco>
  <option integrator="implicitfast" timestep="0.002"/>
  <default>
    <joint axis="0 1 0" range="-20 140" damping="0.03" armature="1e-4"/>
    <geom type="capsule" size="0.008" solimp="0.999 0.999 0.001" solref="0.0001 1" friction="0.2"/>
    <position kp="3" ctrlrange="-0.3 2.4"/>
  </default>
  <worldbody>
    <body pos="0.03 0 0" euler="0 0 180">
      <joint name="a"/><geom fromto="0 0 0 0 0 0.04"/>
      <body pos="0 0 0.04">
        <joint name="b"/><geom fromto="0 0 0 0 0 0.03"/>
        <body pos="0 0 0.03"><joint name="c"/><geom fromto="0 0 0 0 0 0.02"/></body>
      </body>
    </body>
    <body pos="-0.03 0.006 0" euler="0 0 -10">
      <joint name="d"/><geom fromto="0 0 0 0 0 0.04"/>
      <body pos="0 0 0.04">
        <joint name="e"/><geom fromto="0 0 0 0 0 0.03"/>
        <body pos="0 0 0.03"><joint name="f"/><geom fromto="0 0 0 0 0 0.02"/></body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="a"/><position joint="b"/><position joint="c"/>
    <position joint="d"/><position joint="e"/><position joint="f"/>
  </actuator>
</mujoco>
