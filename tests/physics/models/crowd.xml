<!-- Two rings of beads and a floor: 360 pairs of geoms, more than are tested one by one before the narrow phase. -->
<mujoco>
  <option timestep="0.004"/>
  <worldbody>
    <geom type="plane" size="0 0 1"/>
    <body pos="0 0 0.1" euler="10 0 0">
      <freejoint/>
      <replicate count="18" euler="0 0 20">
        <geom size="0.03" pos="0.17 0 0"/>
      </replicate>
    </body>
    <body pos="0.1 0 0.3" euler="0 20 0">
      <freejoint/>
      <replicate count="18" euler="0 0 20">
        <geom size="0.03" pos="0.17 0 0"/>
      </replicate>
    </body>
  </worldbody>
</mujoco>
