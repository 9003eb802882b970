<!-- A rotor on the floor and under a ball. Its centre of mass cannot move, which makes MuJoCo's floor rigid. -->
<mujoco>
  <option timestep="0.004"/>
  <worldbody>
    <geom type="plane" size="0 0 1" friction="0.5"/>
    <body pos="0 0 0.195">
      <joint name="axle" axis="0 1 0"/>
      <geom type="capsule" fromto="-0.17 0 0 0.17 0 0" size="0.03" friction="0.5"/>
    </body>
    <body pos="0.02 0.01 0.4">
      <joint type="slide" axis="0 0 1" range="-0.12 0.2"/>
      <geom size="0.05"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="axle" gear="2"/>
  </actuator>
</mujoco>
