<!-- Every condim, with the floor and between bodies; priorities, direct solref, a gap and explicit pairs. -->
<mujoco>
  <option timestep="0.004" impratio="3"/>
  <default><geom friction="0.7 0.02 0.01"/></default>
  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" condim="1" solimp="0.85 0.95 0.003"/>
    <body pos="0 0 0.06">
      <freejoint name="dumbbell"/>
      <geom name="bar" type="capsule" fromto="-0.12 0 0 0.12 0 0" size="0.058" condim="4" gap="0.01"/>
      <geom name="left" pos="-0.12 0.1 0" size="0.06" condim="6" priority="1" friction="0.5 0.03 0.02"/>
      <geom name="right" pos="0.12 0.1 0" size="0.06" condim="1" solref="-8000 -150"/>
      <geom name="ghost" pos="0 -0.1 0" size="0.06" contype="0" conaffinity="0"/>
    </body>
    <body pos="-0.07 0.05 0.2">
      <joint name="press" type="slide" axis="0 0 1" range="-0.12 0.1" damping="1"/>
      <joint name="sweep" type="slide" axis="1 0 0" stiffness="30" damping="1"/>
      <joint name="twist" axis="0 0.3 1" damping="0.01"/>
      <geom name="finger" size="0.07" condim="3" solref="0.03 0.9" margin="0.002"/>
    </body>
  </worldbody>
  <contact>
    <pair geom1="ghost" geom2="floor" friction="0.9 0.4 0.02 0.01 0.03" condim="6" margin="0.003" gap="0.002"/>
    <pair geom1="right" geom2="finger" condim="3" solref="0.015 1"/>
  </contact>
  <actuator>
    <motor joint="press" gear="10"/>
    <motor joint="sweep" gear="25"/>
    <motor joint="twist" gear="0.2"/>
  </actuator>
</mujoco>
