<!-- What real servos are modelled with: delays, geared damping and armature, PID loops and DC motors. -->
<mujoco>
  <option timestep="0.002"/>
  <default>
    <geom type="capsule" size="0.04 0.1" pos="0.02 0.01 -0.1" contype="0" conaffinity="0"/>
    <joint armature="0.02"/>
  </default>
  <worldbody>
    <body pos="0 0 1">
      <joint name="hip" type="ball"/>
      <geom/>
      <body pos="0 0 -0.2">
        <joint name="knee" axis="0 -1 0" damping="0.02" actuatorfrcrange="-2 1.5"/>
        <joint name="shin" type="slide" stiffness="100"/>
        <geom/>
        <body pos="0 0 -0.2"><joint name="ankle" axis="1 0 0"/><geom/></body>
      </body>
    </body>
    <body pos="1 0 1"><joint name="wheel" axis="0 1 0"/><geom/></body>
  </worldbody>
  <tendon>
    <fixed name="belt" actuatorfrcrange="-1 1.5"><joint joint="knee" coef="0.5"/><joint joint="ankle" coef="-1"/></fixed>
  </tendon>
  <actuator>
    <motor name="held" joint="knee" gear="2" delay="0.006" nsample="3" damping="0.02 0.01" armature="0.003" ctrlrange="-1 1"/>
    <position joint="ankle" kp="2" kv="0.1" delay="0.005" nsample="6" interp="linear" armature="0.01"/>
    <motor tendon="belt" gear="0.5" delay="0.0053" nsample="4" interp="cubic" damping="0.3 0 0.01"/>
    <general joint="hip" gear="0.5 1 0" delay="0.003" nsample="2" dyntype="filter" dynprm="0.01" damping="0.1" armature="0.02"/>
    <motor joint="shin" nsample="3"/>
    <pid name="loop" joint="knee" kp="2" kv="0.2" ki="5" imax="0.5" slewmax="300" input="pos vel ff" velrange="-1 1" forcerange="-3 3"/>
    <pid joint="hip" gear="0 0.1 0.2" kp="3" kv="1" ki="2" slewmax="200" delay="0.004" nsample="2"/>
    <pid joint="shin" kv="2" input="vel"/>
    <dcmotor name="brushed" joint="wheel" motorconst="0.3" resistance="0.5" saturation="1.5" cogging="0.1 6 0.3"/>
    <dcmotor name="passive" joint="ankle" motorconst="0.1" resistance="1" input="none" lugre="0.5 0.05 0.1 0.2 2"/>
    <dcmotor joint="wheel" motorconst="0.4" resistance="2" input="pos vel ff voltage" controller="1 2 0.1 300 0.5 5"
             inductance="0 0.004" saturation="0.4 0 600" thermal="2 0.1 0 0.004 25 20" lugre="3 0.02 0.02 0.05 1"/>
    <dcmotor tendon="belt" motorconst="0.2" resistance="0.3" input="vel" controller="0 0 0.3 400 0 1.5"
             thermal="1 0.2 0 0.01 20 30" cogging="0.2 2 0"/>
  </actuator>
</mujoco>
