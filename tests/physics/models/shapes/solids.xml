<!-- Two bodies of several solids each, which fall on a slab and on the floor. -->
<mujoco>
  <option ccd_tolerance="1e-12" ccd_iterations="200"/>
  <asset>
    <mesh name="wedge" vertex="-.1 -.07 -.05  .11 -.06 -.05  .09 .08 -.05  -.08 .07 -.05  0 .12 -.05  -.05 0 .08  .06 .01 .07"/>
  </asset>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <geom type="box" size="0.25 0.2 0.04" pos="0 0 0.04" euler="3 2 20"/>
    <body pos="0 0 0.2" euler="10 5 0">
      <freejoint/>
      <geom type="box" size="0.06 0.08 0.07" pos="0.1 0 0" euler="0 0 15"/>
      <geom type="mesh" mesh="wedge" pos="-0.1 0 0"/>
    </body>
    <body pos="0.02 0.15 0.42" euler="20 -10 40">
      <freejoint/>
      <geom type="ellipsoid" size="0.06 0.09 0.07" pos="0.1 0 0"/>
      <geom type="capsule" size="0.05 0.08" pos="-0.1 0 0" euler="80 0 0" margin="0.002"/>
      <geom type="mesh" mesh="wedge" pos="0 0 0.12" euler="0 160 0"/>
    </body>
  </worldbody>
</mujoco>
