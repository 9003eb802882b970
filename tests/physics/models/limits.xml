<!-- Limits with margins, with margins that overlap, on reversed axes, and with every shape of impedance. -->
<mujoco>
  <option timestep="0.004"/>
  <default>
    <geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.03" contype="0" conaffinity="0"/>
    <joint damping="0.05" armature="0.01"/>
  </default>
  <worldbody>
    <body>
      <joint name="rail" type="slide" axis="-1 0 0" range="-0.1 0.3" ref="0.1" margin="0.02"
             solreflimit="0.05 0.6" solimplimit="0.5 0.95 0.04 0.3 3.5"/>
      <joint name="upper" axis="0 -1 0" range="-20 45" solreflimit="0.001 1" solimplimit="0.8 0.9 0 0.5 2"/>
      <geom/>
      <body pos="0.2 0 0">
        <joint axis="0 1 1" range="-3 3" margin="0.1" solimplimit="0 0.7 0.2 0.5 1"/>
        <geom/>
        <body pos="0.2 0 0">
          <joint name="tip" axis="0 0 1" range="10 60" ref="30" solimplimit="0.95 0.6 0.02 0.8 2"/>
          <geom/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="rail" gear="30"/>
    <motor joint="upper" gear="5"/>
    <motor joint="tip"/>
  </actuator>
</mujoco>
